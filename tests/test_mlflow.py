"""Against a real tracking store and registry, in a local SQLite file."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement

import gbdtlr

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
mlflow = pytest.importorskip("mlflow", reason="`make ends` installs it")

from mlflow.pyfunc import scoring_server  # noqa: E402

import gbdtlr.mlflow  # noqa: E402

# It does not predict, as the copy would compile every kernel again.
FROM_ITS_OWN_COPY = """
import sys, mlflow
model = mlflow.pyfunc.load_model(sys.argv[1]).get_raw_model()
print(sys.modules["gbdtlr"].__file__, model, sep="\\n")
"""


@pytest.fixture(autouse=True)
def kept_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # MLflow adds each loaded model's code to it


@pytest.fixture(scope="module")
def logged(small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    name = {"artifact_path" if mlflow.__version__.startswith("2.") else "name": "model"}
    with mlflow.start_run(experiment_id=mlflow.create_experiment("clicks", (folder / "files").as_uri())):
        return gbdtlr.mlflow.log_model(small_model, registered_model_name="ctr", **name)


@pytest.mark.parametrize("types", [str, {"site": str}, {"site": "category", "banner": "Int32"}])
def test_scores_equal_predicts(logged, small_model, small_log, types):
    frame = pd.read_csv(small_log, dtype=types)[::-1]
    frame.loc[3, ["site", "banner"]] = None
    scores = mlflow.pyfunc.load_model(logged.model_uri).predict(frame)
    assert scores.tolist() == small_model.predict(frame).tolist()


def test_the_model_itself_comes_back(logged, small_model, small_log):
    models = [gbdtlr.mlflow.load_model(uri) for uri in (logged.model_uri, "models:/ctr/1")]
    for model in (*models, mlflow.pyfunc.load_model(logged.model_uri).get_raw_model()):
        assert model.evaluate(small_log) == small_model.evaluate(small_log)


def test_the_signature_names_the_columns(logged):
    signature = mlflow.models.get_model_info(logged.model_uri).signature
    assert signature.inputs.required_input_names() == ["site", "banner", "price"]
    assert [kind.name for kind in signature.outputs.input_types()] == ["double"]
    with pytest.raises(mlflow.MlflowException, match=r"missing inputs .*price"):
        mlflow.pyfunc.load_model(logged.model_uri).predict(pd.DataFrame({"site": ["news"], "banner": [1]}))


def test_the_position_may_be_left_out(click_table, tmp_path):
    frame = pd.DataFrame(click_table()).assign(slot=[1, 2, 3, 4] * 125)
    model = gbdtlr.train(frame, "click", id="id", position="slot", trees=5)
    gbdtlr.mlflow.save_model(model, tmp_path / "model")
    pyfunc = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    for rows in (frame, frame.drop(columns="slot")):
        assert pyfunc.predict(rows).tolist() == model.predict(rows).tolist()


def test_records_flat_or_nested_and_as_a_request(shop, shop_model, nest, tmp_path):
    flat = shop(50, seed=1)
    nested, expected = [nest(row) for row in flat.to_dict("records")], shop_model.predict(flat).tolist()
    gbdtlr.mlflow.save_model(shop_model, tmp_path / "model", input_example=flat[:2])
    pyfunc = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    assert pyfunc.predict(flat).tolist() == pyfunc.predict(pd.DataFrame(nested)).tolist() == expected
    body, schema = json.dumps({"dataframe_records": nested}), pyfunc.metadata.get_input_schema()
    answer = scoring_server.invocations(body, "application/json", pyfunc, schema)
    assert json.loads(answer.response) == {"predictions": expected}


def test_it_holds_no_pickle_and_needs_no_installed_gbdtlr(small_model, tmp_path):
    gbdtlr.mlflow.save_model(small_model, folder := tmp_path / "model", extra_pip_requirements=["six"])
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if path.read_bytes().startswith(b"\x80")]
    needed = {Requirement(line).name for line in (folder / "requirements.txt").read_text().splitlines()}
    assert needed > {"numba", "pyarrow", "six"} and "gbdtlr" not in needed
    command = [sys.executable, "-c", FROM_ITS_OWN_COPY, folder]
    source, loaded = subprocess.check_output(command, text=True).splitlines()
    assert Path(source).is_relative_to(folder) and loaded == repr(small_model)


def test_ones_own_requirements_replace_the_copy(small_model, tmp_path):
    gbdtlr.mlflow.save_model(small_model, folder := tmp_path / "model", pip_requirements=["our-gbdtlr==1"])
    assert "our-gbdtlr==1" in (folder / "requirements.txt").read_text() and not (folder / "code").exists()


@pytest.mark.skipif(mlflow.__version__.startswith("2."), reason="the page is written for MLflow 3")
def test_the_pages_example_runs(logged, small_model, small_log, tmp_path, monkeypatch):
    page = Path(__file__).parents[1].joinpath("docs/spark-mlflow.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "clicks")
    shutil.copyfile(small_log, "next-day.csv")
    exec(code, names := {"model": small_model})
    assert names["scores"].tolist() == names["same"].predict(small_log).tolist()


def test_another_kind_of_model_is_refused(write, tmp_path):
    write("flavors: {}", "other/MLmodel")
    with pytest.raises(gbdtlr.GbdtlrError, match="is not a model that gbdtlr"):
        gbdtlr.mlflow.load_model(tmp_path / "other")
