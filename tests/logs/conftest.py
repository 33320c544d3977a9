import pickle

import pytest

from gbdtlr.logs.log import open_log
from gbdtlr.logs.options import ReadOptions


def _batches(source, columns=None, options=None, **request):
    log = open_log(source, ReadOptions(**(options or {})), **request)
    shares = pickle.loads(pickle.dumps(log.shares()))
    wanted = log.columns if columns is None else [log.require(name) for name in columns]
    return [chunk.read(wanted) for share in shares for chunk in share.chunks()]


def _read(source, columns=None, options=None, **request):
    found = {}
    for batch in _batches(source, columns, options, **request):
        for name, values in batch.table.to_pydict().items():
            found.setdefault(name.lower(), []).extend(v.strip() if isinstance(v, str) else v for v in values)
    return found


@pytest.fixture(scope="session")
def batches():
    """Read a source as a worker would, from pickled shares."""
    return _batches


@pytest.fixture(scope="session")
def read():
    """A source as a dict of lower-case names and trimmed values."""
    return _read
