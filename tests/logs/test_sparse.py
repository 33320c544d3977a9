"""libsvm, libffm and Vowpal Wabbit files, and SciPy's matrices."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import gbdtlr
from gbdtlr.logs.features import LIBFFM, LIBSVM, VOWPAL
from gbdtlr.logs.layout import find_layout
from gbdtlr.logs.log import open_log
from gbdtlr.logs.sparse import sparse_batch

SIZES = {"site": 40, "ad": 25, "slot": 4}


def table(rows, seed):
    world, random = np.random.default_rng(0), np.random.default_rng(seed)
    log = pd.DataFrame({name: random.integers(size, size=rows) for name, size in SIZES.items()})
    log["price"] = random.normal(size=rows).round(1)
    odds = (
        world.normal(size=(40, 4))[log.site, log.slot]
        + world.normal(0, 0.5, 25)[log.ad]
        + np.abs(log.price)
        - 1.5
    )
    return log.assign(click=1 * (odds > random.logistic(size=rows)))


def matrix(log):
    parts = [sparse.eye(size, format="csr")[log[name].to_numpy()] for name, size in SIZES.items()]
    return sparse.hstack([*parts, sparse.csr_matrix(log[["price"]].to_numpy())], "csr")


LINES = {
    "libffm": "{click} 0:{site}:1 1:1{ad:02}:1 2:20{slot}:1 3:300:{price}",
    "libfm": "{click} {site}1:1 {ad}2:1 {slot}3:1 0:{price}",
    "vw": "{sign} |a site=s{site} ad^a{ad} |b {slot} price:{price}",
    "vw, joined by _": "{sign} | site_id_{site} ad_{ad} slot_{slot} price:{price}",
}


def saved(log, form, path):
    if form == "libsvm":
        dump_svmlight_file(matrix(log), log.click, str(path), comment="made by a test")
    else:
        path.write_text(
            "".join(
                LINES[form].format(sign=2 * row["click"] - 1, **row) + "\n" for row in log.to_dict("records")
            )
        )
    return path


@pytest.fixture(scope="module")
def from_columns():
    return gbdtlr.train(table(20_000, 1), "click").evaluate(table(10_000, 2))["log_loss"]


@pytest.mark.parametrize("form", ["libsvm", *LINES])
def test_a_sparse_file_is_as_good_as_its_table(form, from_columns, tmp_path):
    gbdtlr.train(saved(table(20_000, 1), form, tmp_path / "a"), "1").save(tmp_path / "model")
    model, test = gbdtlr.load(tmp_path / "model"), saved(table(10_000, 2), form, tmp_path / "b")
    assert len(model.roles) == 5
    assert model.evaluate(test)["log_loss"] == pytest.approx(from_columns, rel=0.01)
    line = test.read_text().splitlines()[-1]
    (tmp_path / "one").write_text(line.partition(" ")[2])  # with no label
    assert model.predict(tmp_path / "one")[0] == model.predict(test)[-1]
    assert model.update(test).evaluate(test)["log_loss"] < model.evaluate(test)["log_loss"]


def test_a_sparse_matrix_is_as_good_as_its_table(from_columns):
    train, test = table(20_000, 1), table(10_000, 2)
    fitted = gbdtlr.GBDTLRClassifier().fit(matrix(train), train.click)
    scores = fitted.predict_proba(matrix(test).tocsc())
    assert log_loss(test.click, scores) == pytest.approx(from_columns, rel=0.01)
    np.testing.assert_array_equal(fitted.predict_proba(matrix(test).toarray()), scores)


def test_vowpal_wabbits_parts(write):
    log = open_log(
        write("1 2.5 'a1|u age:31 x y:0.5 |7 k=v\r\n\n-1 |u z x:0 |7 k=w k=v\n1 b2| q\n"), known=["1"]
    )
    found = next(log.chunks()).read(log.columns).table.to_pydict()
    assert found.pop("1") == ["1", "-1", "1"]
    assert (found["(weight)"], found["(tag)"]) == (["2.5", "1", "1"], ["a1", "", "b2"])
    assert (found["u.x"], found["field7.k"], found["features"]) == (
        ["1", "0", "0"],
        ["v", "w|v", ""],
        ["", "", "q"],
    )


def test_weights_tags_and_late_namespaces_take_their_roles(write, monkeypatch, cli, tmp_path):
    monkeypatch.setitem(gbdtlr.logs.sparse.SURVEYED_BYTES, VOWPAL, 1000)
    lines = (
        f"{row % 2} {1 + row % 3} 'r{row}|a x{row % 7}" + f" |b y{row % 5}" * (row > 400)
        for row in range(900)
    )
    path = write("\n".join(lines))
    model = gbdtlr.train(path, "1", trees=1, independent=True)
    assert model.roles == {
        "1": "label",
        "(tag)": "row id",
        "(weight)": "weight",
        "a": "category",
        "b": "category",
    }
    model.save(tmp_path / "model")
    assert (
        cli("predict", tmp_path / "model", write("'q|a x1\n", "new")).out.splitlines()[1].startswith("q,0.")
    )


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("1 |a x", "1:0.5:0.1 |a x", "costs and actions are not supported"),
        ("1 |a x", "1,3 |a x", "Several labels"),
        ("1 |a x", "1 2 0.3 |a x", "initial prediction"),
        ("1 |a x", "1 |a:2 x", "namespace has a weight"),
        ("1 |a x", "1 2", "no `|`"),
        ("1 3:1", "1,2 3:1", "Several labels"),
        ("1 3:1", "1 3:1 oops", "not `index:value`"),
        ("1 0:3:1", "1 0:3", "not `index:value`"),
    ],
)
def test_what_is_not_supported_is_named(write, good, bad, message):
    with pytest.raises(gbdtlr.GbdtlrError, match=f"line 31: .*{message}"):
        gbdtlr.train(write(f"{good}\n" * 30 + bad), "1")


@pytest.mark.parametrize("line", ["1|New York|3", "1 | a | 3", "click|site name|3"])
def test_columns_parted_by_bars_are_not_vowpal_wabbits(write, line):
    assert (
        len(
            open_log(
                write(f"{line}\n" + "0|Los Angeles|4\n".replace("|", " | " if " |" in line else "|") * 3)
            ).columns
        )
        == 3
    )


@given(st.text("01:|=_ ^#q'a\n\r", max_size=40), st.sampled_from([LIBSVM, LIBFFM, VOWPAL]))
def test_any_bytes_give_valid_columns_or_an_error(text, form):
    lines = text.encode() + b"\n"
    layout = find_layout(lines, form)
    try:
        sparse_batch(lines, form, layout, list(dict.fromkeys(layout.names)), str).table.validate(full=True)
    except gbdtlr.GbdtlrError as fault:
        assert str(fault)[0].isdigit()


@pytest.mark.parametrize("line", ["7,9,2023-05-18 07:00:03", "7,9,8 07:00", "7\t07:00:03\t2"])
def test_a_time_of_day_is_no_feature(write, line):
    assert len(open_log(write(f"{line}\n" * 3)).columns) == 3


def test_a_wide_matrix_of_counts_is_learned_as_well_as_by_a_logistic_regression():
    random = np.random.default_rng(0)
    counts = sparse.random_array(
        (12_000, 1500),
        density=0.01,
        random_state=random,
        data_sampler=lambda size: random.integers(1, 4, size),
    ).tocsr()
    y = counts @ random.normal(0, 0.3, 1500) > random.logistic(size=12_000)
    models = gbdtlr.GBDTLRClassifier(), LogisticRegression(C=0.09)
    ours, oracle = (
        log_loss(y[9000:], m.fit(counts[:9000], y[:9000]).predict_proba(counts[9000:])) for m in models
    )
    assert ours < 1.03 * oracle
