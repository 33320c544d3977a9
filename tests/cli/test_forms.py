"""Logs as people save them, through the commands."""

import csv
import gzip
import io
import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest

FORMS = {
    "european": lambda text: (
        text.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "gzip tabs": lambda text: gzip.compress(text.replace(",", "\t").encode()),
    "title": lambda text: "Clicks in March\n\n" + text + ",,,,\n",
    "no-break spaces": lambda text: text.replace(",", "\u00a0,\u00a0"),
}


def with_line(text, line):
    """The text with another fourth line."""
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:3], line + "\n", *lines[4:]])


FAULTS = {
    "short row": (lambda text: with_line(text, "9,news,1005"), "line 4.*'price'"),
    "long row": (lambda text: with_line(text, "9,news,1005,1,0,0"), "line 4.*'click'"),
    "open quote": (lambda text: with_line(text, '9,"news,1005,1,0'), "line 4, column 'site'"),
    "text": (lambda text: with_line(text, "9,news,1005,#DIV/0!,0"), "line 4: column 'price' holds '#DIV/0!'"),
    "money": (lambda text: re.sub(r",(\d+\.)", r",$\1", text), r"line 2: column 'price' holds '\$"),
    "units row": (lambda text: text.replace("\n", "\n,,,USD,\n", 1), "line 2: column 'price' holds 'USD'"),
    "bad label": (lambda text: with_line(text, "9,news,1005,1,7"), "line 4: column 'click' holds '7'"),
    "no label": (lambda text: with_line(text, "9,news,1005,1,"), "line 4: column 'click' is empty"),
    "duplicate names": (lambda text: text.replace("banner", "site"), "line 1: columns 2 and 3"),
    "no rows": (lambda text: text.partition("\n")[0], "has no rows"),
    "truncated": (lambda text: gzip.compress(text.encode())[:-200], "truncated"),
    "long cell": (lambda text: with_line(text, f"9,{'x' * 2**21},1005,1,0"), "line 4.*over the limit"),
    "many columns": (lambda text: ("click," * 10_000 + "a\n") * 2, "the limit is 10,000"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(cli, small_log, small_model_path, write, tmp_path, form):
    log, model = write(FORMS[form](small_log.read_text()), "广告 [1].csv"), tmp_path / "m"
    assert cli("train", log, "--label", "click", "--id", "id", "--trees", 10, "-o", model).code == 0
    assert cli("evaluate", model, log, "--json") == cli("evaluate", small_model_path, small_log, "--json")
    found, clean = cli("predict", model, log), cli("predict", small_model_path, small_log)
    assert found.out.replace("\u00a0", "") == clean.out


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_placed_and_leaves_no_output(cli, small_log, small_model_path, write, tmp_path, fault):
    spoil, message = FAULTS[fault]
    log, out = write(spoil(small_log.read_text())), tmp_path / "out"
    commands = [
        ("train", log, "--label", "click", "-o", out),
        ("update", small_model_path, log, "-o", out),
        ("evaluate", small_model_path, log),
        *[("predict", small_model_path, log, "-o", out)] * ("label" not in fault),
    ]
    for command in commands:
        run = cli(*command)
        assert (run.code, run.out) == (1, "") and list(tmp_path.iterdir()) == [log]
        assert re.fullmatch(f"Error: .*log.csv.*{message}.*\n", run.err)


@pytest.mark.parametrize("seed", range(20))
def test_random_dialects_score_alike(cli, small_model, small_model_path, click_table, write, seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    table = click_table(int(random.integers(1, 60)), seed)
    table["site"] = [pick(site, site, 'a,"b";\tc|', "two\nlines", "广告", None) for site in table["site"]]
    table["price"] = [pick(price, price, -price, None) for price in table["price"]]
    names, end, missing = random.permutation(list(table)), pick("\n", "\r\n"), pick("", "NA", "null")
    text = io.StringIO()
    writer = csv.writer(text, delimiter=pick(*",;\t|"), lineterminator=end, quoting=pick(0, 1, 2))
    writer.writerow(header := [pick(str, str.upper, " {} ".format)(name) for name in names])
    for row in zip(*(table[name] for name in names), strict=True):
        writer.writerows([[missing if cell is None else cell for cell in row], *pick([], [], [[]], [header])])
    log = write(pick(bytes, gzip.compress)(text.getvalue().encode(pick("utf-8", "utf-8-sig"))))
    ids, scores = zip(*csv.reader(cli("predict", small_model_path, log).out.splitlines()[1:]), strict=True)
    assert (list(ids), list(map(float, scores))) == (table["id"], small_model.predict(table).tolist())


def test_a_headerless_file_may_be_scored_without_its_label(cli, click_table, csv_text, write, tmp_path):
    table, model = click_table(), tmp_path / "m"
    inputs = {name: table[name] for name in ("site", "price")}
    log = write(csv_text({"click": table["click"]} | inputs).partition("\n")[2])
    assert cli("train", log, "--label", 1, "--trees", 5, "-o", model).code == 0
    scored = cli("predict", model, write(csv_text(inputs).partition("\n")[2], "new.csv"))
    assert scored == cli("predict", model, log) and scored.out.count("\n") == 501


def test_ids_are_exact_but_for_formulas(cli, small_model_path, write, tmp_path):
    exact = ["18446744073709551615", "007", "-12", "-1.5", "1e5", "a,b", 'say "x"', "NA"]
    formulas = ["=1+1", "+A1", "-2+3+cmd", "@SUM(A1)", "-2+cmd|' /C calc'!A0"]
    rows = [{"id": name, "site": "news", "banner": 1005, "price": 1} for name in exact + formulas]
    log = write("\n".join(map(json.dumps, rows)))
    run = cli("predict", small_model_path, log)
    assert [row[0] for row in csv.reader(run.out.splitlines()[1:])] == exact + [
        f"'{text}" for text in formulas
    ]
    assert "5 ids would run as formulas" in run.err
    cli("predict", small_model_path, log, "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == exact + formulas


def test_names_are_shown_as_typed_less_control_characters(cli, small_log, write, tmp_path):
    names = 'id,"a,b: [bold]",广告位,p\x1b[2J,点击\n'
    log, model = write(names + small_log.read_text().partition("\n")[2]), tmp_path / "m"
    run = cli("train", log, "--label", "点击", "--categorical", '"a,b: [bold]"', "--trees", 2, "-o", model)
    assert all(name in run.out for name in ("a,b: [bold]", "广告位", "p\\x1b[2J"))
    gaps, bad = (cli("predict", model, write(f"{names}1,a,1,{cell},0\n")) for cell in ("", "x\x1b]0;t\x07x"))
    assert "p\\x1b[2J" in gaps.err and "x\\x1b]0;t\\x07x" in bad.err


def test_rounded_ids_are_reported(cli, click_table, csv_text, write, tmp_path):
    log = write(csv_text(click_table() | {"user": [f"6.236{at % 9}E+18" for at in range(500)]}))
    run = cli("train", log, "--label", "click", "--trees", 2, "-o", tmp_path / "m")
    assert run.code == 0 and re.search("lost digits.*'user'", run.err)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label clik", "Did you mean 'click'"),
        ("--task ranking", "--task takes"),
        ("--trees 0", "--trees takes"),
        ("--learning-rate nan", "--learning-rate takes"),
        ("--time site", "'site'"),
        ("--time banner --time-format %Q", "--time-format"),
        ("--weight site", "A weight is a number"),
        ("--encoding klingon", "not a known text encoding"),
        ("--encoding rot13", "not a known text encoding"),
        ("--lightgbm max_bin", "NAME=VALUE"),
        ("--lightgbm max_bin=few", "max_bin"),
        ("--test absent.csv", "absent.csv"),
        ("--skip-rows 1000", "no rows"),
        ("--ignore a\nb", "no column"),
    ],
)
def test_a_mistaken_option_gets_one_message(cli, small_log, tmp_path, options, message):
    run = cli("train", small_log, "--label", "click", "-o", tmp_path / "m", *options.split(" "))
    assert run.code == 1 and run.err.startswith("Error: ") and message in run.err
    assert not list(tmp_path.iterdir())


def test_an_output_that_is_an_input_is_refused(cli, small_log, small_model_path, write):
    log, model = write(small_log.read_bytes()), write(small_model_path.read_bytes(), "m")
    for command in [
        ("train", log, "--label", "click", "-o", log),
        ("train", small_log, "--label", "click", "--test", log, "-o", log),
        ("predict", model, log, "-o", log),
        ("predict", model, log, "-o", model),
        ("update", model, log, "-o", log),
    ]:
        assert "also an input" in cli(*command).err
    assert (log.read_bytes(), model.read_bytes()) == (small_log.read_bytes(), small_model_path.read_bytes())
