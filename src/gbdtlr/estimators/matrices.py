"""SciPy's sparse matrices as tables. They are spelt as libsvm, so their columns are found as a file's are."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from scipy.sparse import csr_array

from gbdtlr.logs.buffers import text_view
from gbdtlr.logs.features import LABEL, LIBSVM, UNNAMED
from gbdtlr.logs.layout import find_layout
from gbdtlr.logs.request import Layout
from gbdtlr.logs.sparse import SURVEYED_BYTES, sparse_batch

NARROW = 32  # columns; such a matrix is taken as a dense one is
_ENTRIES = 1_000_000  # that are spelt at a time


def matrix_layout(matrix: Any) -> Layout:
    matrix = csr_array(matrix)
    rows = matrix[:: 12 * matrix.nnz // SURVEYED_BYTES[LIBSVM] + 1]  # an entry takes about 12 bytes
    layout = find_layout(_libsvm(rows), LIBSVM)
    return replace(layout, spaces=(LABEL, UNNAMED))  # for the indices that those rows lack


def matrix_table(matrix: Any, layout: Layout) -> pa.Table:
    matrix = csr_array(matrix)
    names, step = (
        [name for name in layout.names if name != LABEL],
        matrix.shape[0] // (matrix.nnz // _ENTRIES + 1) + 1,
    )
    parts = (_libsvm(matrix[start : start + step]) for start in range(0, matrix.shape[0], step))
    return pa.Table.from_batches(
        sparse_batch(part, LIBSVM, layout, names, lambda _: "X").table for part in parts
    )


def _libsvm(matrix: Any) -> bytes:
    matrix = matrix.astype(np.float64)
    matrix.sum_duplicates()
    entries = pc.binary_join_element_wise(
        *(pa.array(part).cast(pa.string()) for part in (matrix.indices, matrix.data)), ":"
    )
    lines = pc.binary_join(pa.ListArray.from_arrays(matrix.indptr.astype(np.int32), entries), " ")
    return text_view(pc.binary_join_element_wise("0 ", lines, "\n", ""))[1].tobytes()
