"""Running the stages on a Dask cluster. Dask is imported only when a cluster is asked for."""

import contextlib
from collections.abc import Iterator

from gbdtlr.runtime.executor import Executor, LocalExecutor
from gbdtlr.runtime.extras import require_extra


@contextlib.contextmanager
def executor_for(threads: int | None, cluster: object = None) -> Iterator[Executor]:
    """This machine's threads, or a cluster given as a scheduler's address or a Dask client."""
    if cluster is None:
        with LocalExecutor(threads) as local:
            yield local
        return
    require_extra("dask", "Running on a cluster", "distributed")
    from gbdtlr.cluster.executor import ClusterExecutor
    from gbdtlr.cluster.link import connected

    with connected(cluster) as link, contextlib.closing(ClusterExecutor(link, threads)) as executor:
        yield executor
