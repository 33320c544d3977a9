"""Running the stages on a Dask cluster. Dask is imported only when a cluster is asked for."""

import contextlib
import importlib.util
from collections.abc import Iterator

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.executor import Executor, LocalExecutor


@contextlib.contextmanager
def executor_for(threads: int | None, cluster: object = None) -> Iterator[Executor]:
    """This machine's threads, or a cluster given as a scheduler's address or a Dask client."""
    if cluster is None:
        with LocalExecutor(threads) as local:
            yield local
        return
    if not importlib.util.find_spec("distributed"):
        raise GbdtlrError("Running on a cluster needs Dask. Run pip install '.[dask]' in gbdtlr's checkout.")
    from gbdtlr.cluster.executor import ClusterExecutor
    from gbdtlr.cluster.link import connected

    with connected(cluster) as link, contextlib.closing(ClusterExecutor(link, threads)) as executor:
        yield executor
