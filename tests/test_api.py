"""What Python's users see of the package."""

import dataclasses
import inspect
import pickle
import pydoc

import pytest

import gbdtlr
from gbdtlr.logs.options import ReadOptions
from gbdtlr.runtime.errors import with_flags
from gbdtlr.training.options import Options


def test_help_lists_each_option_of_train():
    text, parameters = pydoc.render_doc(gbdtlr.train), inspect.signature(gbdtlr.train).parameters
    for field in (*dataclasses.fields(Options), *dataclasses.fields(ReadOptions)):
        assert field.name in parameters and f"{field.name}: {field.metadata['about']}" in text


def test_an_unknown_option_is_named(small_log):
    with pytest.raises(TypeError, match=r"no option 'tres'\. Did you mean 'trees'"):
        gbdtlr.train(small_log, "click", tres=3)


def test_a_model_shows_only_its_documented_members(small_model):
    members = "backtest evaluate explain export live predict predict_one predict_to report roles save update validation"
    assert [name for name in dir(small_model) if not name.startswith("_")] == members.split()


def test_an_error_names_keywords_in_python_and_flags_in_a_shell():
    fault = pickle.loads(
        pickle.dumps(gbdtlr.GbdtlrError("Pass `--time-format iso`, `--keep 'a'` or `--force`."))
    )
    assert str(fault) == "Pass time_format='iso', keep='a' or force=True."
    assert with_flags(fault.text) == "Pass --time-format iso, --keep 'a' or --force."
