import shlex
import sys


def test_a_missing_extra_is_named_by_its_packages(cli, small_model_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    done = cli("serve", small_model_path)
    names = {word.partition(">")[0] for word in shlex.split(done.err.partition("pip install")[2])}
    assert done.code == 1 and names >= {"uvicorn", "httptools"} and not names & {"gbdtlr", "numpy", "dask"}
