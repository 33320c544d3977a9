"""GBDT+LR click prediction: a raw log in, a calibrated model out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gbdtlr.api.joining import join
    from gbdtlr.api.model import Live, Model, load
    from gbdtlr.api.training import train
    from gbdtlr.estimators.gbdtlr import GBDTLRClassifier, GBDTLRRegressor
    from gbdtlr.estimators.leaf_encoder import LeafEncoder
    from gbdtlr.runtime.errors import GbdtlrError, GbdtlrWarning

__all__ = [
    "GBDTLRClassifier",
    "GBDTLRRegressor",
    "GbdtlrError",
    "GbdtlrWarning",
    "LeafEncoder",
    "Live",
    "Model",
    "join",
    "load",
    "train",
]

# Each name is imported on first use, so that `--help` loads nothing heavy and scoring loads no scikit-learn.
_HOMES = {
    "GBDTLRClassifier": "estimators.gbdtlr",
    "GBDTLRRegressor": "estimators.gbdtlr",
    "GbdtlrError": "runtime.errors",
    "GbdtlrWarning": "runtime.errors",
    "LeafEncoder": "estimators.leaf_encoder",
    "Live": "api.model",
    "join": "api.joining",
    "Model": "api.model",
    "load": "api.model",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gbdtlr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gbdtlr.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
