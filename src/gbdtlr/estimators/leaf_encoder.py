"""Any tree ensemble's leaves as features, for a model of one's own."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, assert_all_finite, check_array, get_tags
from sklearn.utils.validation import check_is_fitted

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.trees.leaves import LeafTable, Leaves, compile_forest, leaves
from gbdtlr.trees.libraries.agreement import SAMPLE_ROWS, differing_rows, probes
from gbdtlr.trees.libraries.ensemble import Ensemble
from gbdtlr.trees.libraries.inputs import column_names
from gbdtlr.trees.libraries.readers import reader_for


class LeafEncoder(TransformerMixin, BaseEstimator):
    """Encode each row as the leaves that it falls in.

    Parameters
    ----------
    estimator
        A LightGBM or XGBoost estimator or Booster, or scikit-learn's GradientBoosting,
        HistGradientBoosting, RandomForest or ExtraTrees. `fit` fits a clone of an unfitted one, and
        takes a fitted one as it is. Wrap that in `FrozenEstimator` to keep it through `clone`.
    n_jobs
        Threads for finding leaves. None uses every core that the CPU quota allows, as does -1.

    Attributes
    ----------
    estimator_
        The fitted ensemble.
    forest_
        Its trees. Tree t has the columns `forest_.leaf_offsets[t]` up to `forest_.leaf_offsets[t + 1]`.
    base_score_, leaf_values_
        [outputs] and [leaves, outputs]. The ensemble's raw prediction is
        `base_score_ + transform(X) @ leaf_values_`.
    """

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def fit(self, X: Any = None, y: Any = None, **fit_params: Any) -> Self:
        """Fit the trees unless they are fitted, then read and check them. Keywords go to the estimator's `fit`."""
        model, fitted_on = self._model(), None
        reader = reader_for(model)
        if not _is_fitted(model):
            model, fitted_on = clone(model).fit(X, y, **fit_params), X
        ensemble = reader.read(model, fitted_on)
        ensemble.forest.validate()
        table = compile_forest(ensemble.forest)
        for rows in [probes(ensemble)] if fitted_on is None else [probes(ensemble), _sample(fitted_on)]:
            with warnings.catch_warnings(action="ignore"):  # that the probes have no column names
                differing = differing_rows(
                    ensemble, self._leaves(ensemble, table, rows), reader.ask(model, rows)
                )
            if differing.any():
                raise GbdtlrError(
                    f"The trees of this {type(model).__name__} cannot be read exactly: on {differing.sum()} of"
                    f" {len(differing)} sample rows, the leaves or margins differ from its own. Its library may"
                    " be newer than this release of gbdtlr: upgrade gbdtlr, or use an older one."
                )
        self._ensemble, self._table = ensemble, table
        self.estimator_, self.forest_ = model, ensemble.forest
        self.base_score_, self.n_features_in_ = ensemble.forest.base_score, ensemble.forest.n_features
        self.__dict__.pop("feature_names_in_", None)
        if ensemble.inputs.names is not None:
            self.feature_names_in_ = np.array(column_names(fitted_on) or ensemble.inputs.names, object)
        return self

    @property
    def leaf_values_(self) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._ensemble.leaf_values()

    def apply(self, X: Any) -> Leaves:
        """[rows, trees]: leaf numbers, from 0 in each tree, in the narrowest unsigned type."""
        self._require_fit()
        return self._leaves(self._ensemble, self._table, X)

    def _leaves(self, ensemble: Ensemble, table: LeafTable, X: Any) -> Leaves:
        forest, inputs = ensemble.forest, ensemble.inputs
        if (names := column_names(X)) is not None:
            parts: Any = [inputs.from_frame(X, names)]
        else:
            dtype = None if inputs.categories else "numeric"
            X = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, estimator=self)
            inputs.check_width(X.shape[1])
            if sparse.issparse(X):  # it may be very wide, so only the features in use are made dense
                used, feature = np.unique(forest.feature, return_inverse=True)
                narrow = replace(forest, n_features=len(used), feature=feature.astype(np.int32))
                parts, table = inputs.from_sparse(X[:, used]), compile_forest(narrow)
            else:
                parts = [inputs.from_array(X)]
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        found = []
        for part in parts:
            if not get_tags(self).input_tags.allow_nan:
                assert_all_finite(part, input_name="X")
            found.append(leaves(table, part, threads))
        return found[0] if len(found) == 1 else np.concatenate(found)

    def transform(self, X: Any) -> sparse.csr_matrix:
        """[rows, leaves]: a one for each tree, in the column of the row's leaf."""
        found = self.apply(X)
        rows, trees = found.shape
        first_column = self.forest_.leaf_offsets
        index = np.int32 if found.size < 2**31 else np.int64
        columns = np.add(found, first_column[:-1], dtype=index, casting="unsafe").ravel()
        starts = np.arange(rows + 1, dtype=index) * trees
        return sparse.csr_matrix((np.ones(found.size), columns, starts), shape=(rows, first_column[-1]))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of `transform`'s columns: tree0_leaf0, tree0_leaf1 and so on."""
        self._require_fit()
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # only to check them
        sizes = enumerate(np.diff(self.forest_.leaf_offsets))
        return np.array([f"tree{tree}_leaf{leaf}" for tree, size in sizes for leaf in range(size)], object)

    def __sklearn_tags__(self) -> Tags:
        tags, model = super().__sklearn_tags__(), self._model()
        tags.transformer_tags.preserves_dtype = []
        tags.target_tags.required = not _is_fitted(model)
        own = get_tags(model).input_tags if isinstance(model, BaseEstimator) else None
        tags.input_tags.sparse = own is None or own.sparse
        tags.input_tags.allow_nan = own is None or own.allow_nan
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # The table's layout can change in any release, and kernels trust it.
        return {name: value for name, value in super().__getstate__().items() if name != "_table"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "forest_" in state:
            self._table = compile_forest(self.forest_)

    def _model(self) -> Any:
        return self.estimator.estimator if isinstance(self.estimator, FrozenEstimator) else self.estimator

    def _require_fit(self) -> None:
        if not hasattr(self, "forest_") and _is_fitted(self._model()):
            self.fit()
        check_is_fitted(self)


def _sample(X: Any) -> Any:
    """Evenly spaced rows, in a form that the model was fitted on."""
    if column_names(X) is None:
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X, object if isinstance(X, list) else None)
    return getattr(X, "iloc", X)[:: X.shape[0] // SAMPLE_ROWS + 1]


def _is_fitted(model: Any) -> bool:
    try:
        if isinstance(model, BaseEstimator):  # a Booster always is
            check_is_fitted(model)
    except NotFittedError:
        return False
    return True
