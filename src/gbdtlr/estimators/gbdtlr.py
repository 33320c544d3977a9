"""GBDT+LR behind scikit-learn's conventions."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from gbdtlr.api.model import Model
from gbdtlr.api.training import train
from gbdtlr.estimators.importances import importances, sample
from gbdtlr.estimators.matrices import NARROW, matrix_layout, matrix_table
from gbdtlr.estimators.stream import LABEL, WEIGHT, Stream
from gbdtlr.logs.features import UNNAMED
from gbdtlr.logs.frames import Frame, as_table
from gbdtlr.logs.options import ReadOptions
from gbdtlr.logs.request import Layout, Request
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError


class _GBDTLR(BaseEstimator):
    _task: ClassVar[str]
    model_: Model
    _importances: Callable[[], Doubles]  # it holds some training rows, until it has been called
    _stream: Stream | None = None
    _layout: Layout | None = None  # if it was fitted on a wide sparse matrix

    def __init__(
        self,
        *,
        preset: str = "default",
        n_estimators: int | None = None,
        num_leaves: int | None = None,
        max_depth: int | None = None,
        learning_rate: float | None = None,
        min_child_samples: int | None = None,
        subsample: float | None = None,
        colsample_bytree: float | None = None,
        C: float | None = None,
        lightgbm: Mapping[str, Any] | None = None,
        categorical: Sequence[str | int] | None = None,
        list: Sequence[str | int] | None = None,
        text: Sequence[str | int] | None = None,
        vector: Sequence[str | int] | None = None,
        time: str | int | None = None,
        group: str | int | None = None,
        position: str | int | None = None,
        monotone: Mapping[Any, str | int] | None = None,
        independent: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.preset = preset
        self.n_estimators = n_estimators
        self.num_leaves = num_leaves
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.min_child_samples = min_child_samples
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.C = C
        self.lightgbm = lightgbm
        self.categorical = categorical
        self.list = list
        self.text = text
        self.vector = vector
        self.time = time
        self.group = group
        self.position = position
        self.monotone = monotone
        self.independent = independent
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __getstate__(self) -> dict[str, Any]:
        if "_importances" in self.__dict__:  # a pickle gets passed around, and must hold no rows
            _ = self.feature_importances_
        return super().__getstate__()

    @functools.cached_property
    def feature_importances_(self) -> Doubles:
        check_is_fitted(self)
        found = self._importances()
        del self._importances
        return found

    @property
    def _threads(self) -> int | None:
        return self.n_jobs if self.n_jobs and self.n_jobs > 0 else None

    def _fit(self, table: pa.Table) -> Self:
        model = self._train(table)
        self._importances = functools.partial(
            importances, model, sample(table), self._layout, self.n_features_in_
        )
        self.__dict__.pop("feature_importances_", None)
        self.model_, self._stream = model, None
        return self

    def _partial_fit(self, table: pa.Table) -> Self:
        """While the rows so far are few, they are kept, and the model is trained afresh whenever they double."""
        stream = self._stream.then(table) if self._stream else None
        if not self.__sklearn_is_fitted__():
            stream = Stream((table,))
        if not stream or not stream.due:
            try:
                self.model_, self._stream = (
                    self.model_.update(table, force=True, threads=self._threads),
                    stream,
                )
                return self
            except GbdtlrError:
                if not stream:  # else the first rows may have misled it about a column's type
                    raise
        self._fit(stream.table(clicks=self._task == "classification"))
        self._stream = stream.trained()
        return self

    def _train(self, table: pa.Table) -> Model:
        names = table.column_names[:-2]

        def name(column: str | int) -> str:
            if self._layout and not isinstance(column, str):
                raise ValueError(
                    f"A sparse matrix's columns are grouped, so name one of: {', '.join(names[:20])}."
                )
            return column if isinstance(column, str) else names[column]

        given = {role: getattr(self, role) for role in ("categorical", "list", "text", "vector")}
        typed: Any = {
            role: list(map(name, columns)) for role, columns in given.items() if columns is not None
        }
        if self._layout:
            indexed = [name for name in names if name != UNNAMED and name not in self._layout.numbers]
            typed |= {"list": [UNNAMED], "categorical": indexed}
        inputs, state = (
            Frame.open(table.select(names), Request(ReadOptions())).names.offered,
            self.random_state,
        )
        seed = int(state) if isinstance(state, numbers.Integral) else check_random_state(state).randint(2**30)
        return train(
            table,
            LABEL,
            weight=WEIGHT,
            task=self._task,
            keep=inputs,  # a caller's features are never dropped or refused
            **typed,
            time=None if self.time is None else name(self.time),
            group=None if self.group is None else name(self.group),
            position=None if self.position is None else name(self.position),
            monotone={name(c): way for c, way in self.monotone.items()}
            if isinstance(self.monotone, Mapping)
            else self.monotone,
            independent=self.independent,
            force=True,
            preset=self.preset,
            trees=self.n_estimators,
            leaves=self.num_leaves,
            depth=self.max_depth,
            learning_rate=self.learning_rate,
            min_leaf_size=self.min_child_samples,
            subsample=self.subsample,
            feature_fraction=self.colsample_bytree,
            C=self.C,
            lightgbm=self.lightgbm or {},
            seed=seed % 2**30,
            threads=self._threads,
        )

    def _table(self, X: Any, *, reset: bool) -> pa.Table:
        """X as a table. Named columns are matched by name, and others by position."""
        framed = hasattr(X, "columns")
        if not framed:
            X = check_array(
                X if hasattr(X, "shape") else _unmixed(X), "csr", dtype=None, ensure_all_finite=False
            )
            if X.dtype == object and any(isinstance(cell, dict) for cell in X.flat):
                raise TypeError("Each cell of the argument must be a string or a number, or a list of those.")
        if reset:
            self._layout = matrix_layout(X) if issparse(X) and X.shape[1] > NARROW else None
        if self._layout:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return matrix_table(X, self._layout)
        X = X.toarray() if issparse(X) else X
        table = as_table(X, Request(ReadOptions()))
        named = framed and all(isinstance(name, str) for name in getattr(X, "column_names", X.columns))
        if reset:
            self.n_features_in_ = table.num_columns
            self.__dict__.pop("feature_names_in_", None)
            if named:
                self.feature_names_in_ = np.array(table.column_names, object)
        if named and hasattr(self, "feature_names_in_"):
            return table
        validate_data(self, X, reset=False, skip_check_array=True)
        return table.rename_columns(
            list(getattr(self, "feature_names_in_", [f"x{at}" for at in range(table.num_columns)]))
        )

    def _predict(self, X: Any) -> Doubles:
        check_is_fitted(self)
        return self.model_.predict(self._table(X, reset=False), threads=self._threads)


class GBDTLRClassifier(ClassifierMixin, _GBDTLR):
    """Binary classification of raw columns: numbers, ids, lists, text and vectors, or a sparse matrix.

    A parameter left as None is chosen from the data. The columns' roles take names or positions,
    `lightgbm` takes further LightGBM parameters, and `n_jobs=None` uses every core. After fitting,
    `model_` is a `gbdtlr.Model`, which can be saved and served, and `feature_importances_` has each
    column's share of how far the columns move a typical training row's score.
    """

    _task = "classification"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(self._rows(X, y, None, sample_weight, anew=True))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more batch. The first needs `classes` if it has only one of them."""
        return self._partial_fit(
            self._rows(X, y, classes, sample_weight, anew=not self.__sklearn_is_fitted__())
        )

    def _rows(self, X: Any, y: Any, classes: Any, sample_weight: Any, *, anew: bool) -> pa.Table:
        table, y = self._table(X, reset=anew), _target(y, None)
        check_classification_targets(y)
        if (kind := type_of_target(y if classes is None else classes)) != "binary":
            raise ValueError(f"Only binary classification is supported. The type of the target is {kind}.")
        if anew:
            self.classes_ = np.unique(y if classes is None else classes)
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y holds a class other than {self.classes_.tolist()}.")
        if len(self.classes_) < 2:
            raise ValueError("y has one class. Training needs both; `partial_fit` takes them as `classes`.")
        return _labelled(table, (y == self.classes_[-1]).astype(float), sample_weight)

    def predict_proba(self, X: Any) -> Doubles:
        positive = self._predict(X)
        return np.column_stack([1 - positive, positive])

    def decision_function(self, X: Any) -> Doubles:
        """The log odds of the second class."""
        positive = self._predict(X)
        return np.log(positive / (1 - positive))

    def predict(self, X: Any) -> Any:
        likelier = self._predict(X) > 0.5
        return self.classes_[likelier.astype(int)]


class GBDTLRRegressor(RegressorMixin, _GBDTLR):
    """The pipeline of `GBDTLRClassifier`, with the same parameters, on squared error."""

    _task = "regression"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(_labelled(self._table(X, reset=True), _target(y, np.float64), sample_weight))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn one more batch."""
        table = self._table(X, reset=not self.__sklearn_is_fitted__())
        return self._partial_fit(_labelled(table, _target(y, np.float64), sample_weight))

    def predict(self, X: Any) -> Doubles:
        return self._predict(X)


def _labelled(table: pa.Table, label: Any, sample_weight: Any) -> pa.Table:
    weight = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    weight = weight if weight.ndim else np.full(len(label), weight)
    check_consistent_length(range(len(table)), label, weight)
    if weight.ndim > 1:
        raise ValueError("sample_weight must hold one number for each row.")
    return table.append_column(LABEL, pa.array(label, pa.float64())).append_column(WEIGHT, pa.array(weight))


def _target(y: Any, dtype: Any) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")


def _unmixed(X: Any) -> Any:
    """Nested lists as objects, since NumPy would round long ids that stand beside floats."""
    return np.array(X, object) if isinstance(X, list | tuple) else X
