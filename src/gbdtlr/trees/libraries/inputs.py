"""Turning arrays and frames into the numbers that a library's trees compare."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion

Floats = NDArray[np.floating[Any]]

_DENSE_CELLS = 2**22  # how much of a sparse matrix is made dense at a time


def column_names(x: Any) -> list[str] | None:
    """The names in a pandas, Polars or Arrow frame, or None for anything else."""
    names = getattr(x, "column_names", None) if hasattr(x, "num_columns") else getattr(x, "columns", None)
    return None if names is None else [str(name) for name in names]


def pandas_categories(x: Any) -> dict[int, list[Any]]:
    """By position, the categories of each category column, if this is a pandas frame."""
    dtypes = enumerate(x.dtypes if hasattr(x, "iloc") and x.ndim == 2 else ())
    return {at: dtype.categories.tolist() for at, dtype in dtypes if hasattr(dtype, "categories")}


@dataclass(frozen=True)
class Inputs:
    """One fitted model's habits. A value near a threshold changes leaf unless they are followed."""

    n_features: int
    names: Sequence[str] | None = None
    dtype: type[np.floating[Any]] = np.float64  # what values are rounded to
    integer_dtype: type[np.floating[Any]] | None = None  # what integer arrays are rounded to, if not that
    missing: float = np.nan  # a value that stands for NaN
    absent: float = 0.0  # the value of a cell that a sparse matrix leaves out
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by feature, in code order
    # LightGBM lists the categories of a pandas frame's category columns, but not which columns they were.
    unplaced_categories: Sequence[Sequence[Any]] = ()
    by_value: bool = False  # whether it reads any input by value, and never as category codes
    takes_nan: bool = True

    def positions(self, names: list[str]) -> list[int]:
        """Where each feature lies among a frame's columns."""
        if self.names is None:
            self.check_width(len(names))
            return list(range(len(names)))
        if len(set(names)) < len(names):
            raise GbdtlrError("The frame has two columns of the same name. Rename one.")
        # LightGBM stores a space in a name as an underscore.
        where = {name.replace(" ", "_"): at for at, name in enumerate(names)}
        where |= {name: at for at, name in enumerate(names)}
        for name in self.names:
            if name not in where:
                raise GbdtlrError(f"The frame has no column {quoted(name)}.{suggestion(name, names)}")
        return [where[name] for name in self.names]

    def check_width(self, features: int) -> None:
        if features != self.n_features:  # in the words that scikit-learn's checks look for
            raise GbdtlrError(
                f"X has {features} features, but LeafEncoder is expecting "
                f"{self.n_features} features as input."
            )

    def from_array(self, x: NDArray[Any]) -> Floats:
        if self.by_value and self.categories:
            return self._from_columns(list(x.T), self.categories)
        return self._rounded(x)

    def from_frame(self, x: Any, names: list[str]) -> Floats:
        positions, categories = self.positions(names), self.categories
        if self.unplaced_categories and not categories:
            in_frame = pandas_categories(x)
            features = [feature for feature, at in enumerate(positions) if at in in_frame]
            if len(features) != len(self.unplaced_categories):
                raise GbdtlrError(
                    f"The model was fitted on {len(self.unplaced_categories)} pandas category columns, "
                    f"and this frame has {len(features)}. Give the same columns dtype='category'."
                )
            categories = dict(zip(features, self.unplaced_categories, strict=True))
        return self._from_columns([_column(x, at) for at in positions], categories)

    def from_sparse(self, x: Any) -> Iterator[Floats]:
        """Dense runs of a CSR matrix's rows."""
        step = max(_DENSE_CELLS // (x.shape[1] + 1), 1)
        for start in range(0, x.shape[0], step):
            cells = x[start : start + step].tocoo()
            cells.sum_duplicates()
            values = self._rounded(cells.data)
            dense = np.full(cells.shape, self.absent, values.dtype)
            dense[cells.row, cells.col] = values
            yield dense

    def _rounded(self, x: NDArray[Any]) -> Floats:
        if x.dtype != np.float32:
            with np.errstate(over="ignore"):
                x = x.astype((x.dtype.kind in "iu" and self.integer_dtype) or self.dtype, copy=False)
        return x if np.isnan(self.missing) else np.where(x == x.dtype.type(self.missing), np.nan, x)

    def _from_columns(self, columns: list[Any], categories: Mapping[int, Sequence[Any]]) -> Floats:
        out = np.empty((len(columns), len(columns[0])), self.dtype)
        for feature, column in enumerate(columns):
            name = quoted(feature if self.names is None else self.names[feature])
            if feature in categories:
                out[feature] = _codes(column, categories[feature])
            elif _is_pandas_category(column) and not self.by_value:
                raise GbdtlrError(f"Column {name} holds categories, but the model lists none. Pass numbers.")
            else:
                try:
                    out[feature] = np.asarray(column, np.float64)
                except (TypeError, ValueError) as error:
                    raise GbdtlrError(f"Column {name} must hold numbers: {error}") from error
        return self._rounded(out.T)


def _column(frame: Any, at: int) -> Any:
    return (
        frame.iloc[:, at]
        if hasattr(frame, "iloc")
        else frame[:, at]
        if hasattr(frame, "to_series")
        else frame[at]
    )


def _is_pandas_category(column: Any) -> bool:
    return hasattr(column, "iloc") and hasattr(column, "cat")


def _codes(column: Any, categories: Sequence[Any]) -> NDArray[np.float64]:
    """Each cell's place among the categories, by value. An unseen one counts as missing."""
    code = {value: at for at, value in enumerate(categories) if value == value}
    coded = _is_pandas_category(column)
    if hasattr(column, "to_pylist"):  # NumPy would turn the nulls of an Arrow dictionary into values
        values = column.to_pylist()
    else:
        values = (column.cat.categories if coded else np.asarray(column)).tolist()
    found = np.array([*(code.get(value, np.nan) for value in values), np.nan])
    return found[column.cat.codes.to_numpy()] if coded else found[:-1]
