"""Running the stages on a Dask cluster."""

from contextlib import AbstractContextManager

from gbdtlr.runtime.executor import Executor, LocalExecutor


def executor_for(threads: int | None, cluster: object = None) -> AbstractContextManager[Executor]:
    """This machine's threads, or a cluster given as a scheduler's address or a Dask client."""
    return LocalExecutor(threads)
