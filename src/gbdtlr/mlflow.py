"""A model as an MLflow pyfunc. Its artifact is the model's own file, so nothing is pickled."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from gbdtlr.api.model import Model, load
from gbdtlr.logs.nested import parents
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError, quoted

_FILE = "model.gbdtlr"


def log_model(model: Model, **options: Any) -> Any:
    """Log the model, and return its `ModelInfo`. Keywords go to `mlflow.pyfunc.log_model`."""
    with _as_pyfunc(model, options) as arguments:
        return mlflow.pyfunc.log_model(**arguments)


def save_model(model: Model, path: str | Path, **options: Any) -> None:
    """Write the model as a new folder in MLflow's format. Keywords go to `mlflow.pyfunc.save_model`."""
    with _as_pyfunc(model, options) as arguments:
        mlflow.pyfunc.save_model(str(path), **arguments)


def load_model(uri: str | Path) -> Model:
    """The `Model` at an MLflow URI. Unlike `mlflow.pyfunc.load_model`, this runs no code from the store."""
    with tempfile.TemporaryDirectory(prefix="gbdtlr-") as folder:
        path = Path(mlflow.artifacts.download_artifacts(str(uri), dst_path=folder), "data", _FILE)
        if not path.is_file():
            raise GbdtlrError(f"{quoted(uri, 300)} is not a model that gbdtlr.mlflow logged or saved.")
        return load(path)


@contextlib.contextmanager
def _as_pyfunc(model: Model, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    defaults: dict[str, Any] = {"signature": _signature(model)}
    if not (options.get("pip_requirements") or options.get("conda_env")):
        # No index has this package, so a requirement with its name could install a stranger's.
        options = {
            **options,
            "code_paths": [str(Path(__file__).parent), *(options.get("code_paths") or ())],
            "pip_requirements": [*_requirements(), *(options.get("extra_pip_requirements") or ())],
            "extra_pip_requirements": None,
        }
    with tempfile.TemporaryDirectory(prefix="gbdtlr-") as folder:
        model.save(path := Path(folder, _FILE))
        yield defaults | options | {"loader_module": __name__, "data_path": str(path)}


def _signature(model: Model) -> ModelSignature:
    """Each column takes numbers or text, as `predict` does. MLflow would refuse integers for either type.

    A field such as `user.id` may come under that name or within `user`, so neither is required.
    """
    schema = model._fitted.schema
    names = dict.fromkeys([*schema.inputs, *(record for name in schema.inputs for record in parents(name))])
    required = {name for name in schema.required if not any(parents(name))}
    columns = [ColSpec(AnyType(), name, required=name in required) for name in names]
    return ModelSignature(Schema(columns), Schema([ColSpec("double")]))


def _requirements() -> list[str]:
    """What this package needs, up to the installed versions. Exact pins can clash with MLflow's own caps."""
    floors = [line for line in metadata.requires("gbdtlr") or () if "extra" not in line]
    return [f"{line},<={metadata.version(line.partition('>=')[0])}" for line in floors]


@dataclass(frozen=True)
class _Pyfunc:
    model: Model

    def predict(self, model_input: Any, params: Any = None) -> Doubles:
        return self.model.predict(model_input)

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this by name."""
    return _Pyfunc(load(path))
