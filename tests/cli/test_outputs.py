"""No command replaces a file of another kind."""

import pytest

import gbdtlr


@pytest.fixture
def commands(small_log, small_model_path, click_table, csv_text, write):
    """For each kind of output, commands that end where its name goes."""
    day, train = write(csv_text(click_table(seed=1)), "day.csv"), ["train", small_log, "--label", "click"]
    return {
        "model": [[*train, "--trees", 1, "-o"], ["update", small_model_path, day, "-o"]],
        "scores": [["predict", small_model_path, day, "-o"]],
        "report": [["evaluate", small_model_path, day, "--report"]],
    }


def test_an_output_replaces_only_its_own_kind(cli, commands, small_log, write, tmp_path):
    files = {"log": write(small_log.read_text()), "pairs": write("user,click\na,1\nb,0\n", "pairs.csv")}
    files["page"] = write("<!doctype html><title>Mine</title>", "index.html")
    for kind, (command, *_) in commands.items():
        files[kind] = tmp_path / kind
        assert cli(*command, files[kind]).code == 0
    for kind, command in [(name, each) for name, several in commands.items() for each in several]:
        for held, path in files.items():
            before, run = path.read_bytes(), cli(*command, path)
            assert run.code == (held != kind), (kind, held)
            assert held == kind or ("exists, and is not" in run.err and path.read_bytes() == before)


@pytest.mark.parametrize("name", ["s.csv.gz", "s.tsv", "s.parquet"])
def test_scores_replace_scores_in_any_form(cli, commands, tmp_path, name):
    assert [cli(*commands["scores"][0], tmp_path / name).code for _ in range(2)] == [0, 0]


def test_saving_from_python_and_the_demo_keep_a_log(cli, small_model, write, tmp_path):
    path = write("a,b\n1,2\n", "days.csv")
    for save in (small_model.save, small_model.report().save):
        with pytest.raises(gbdtlr.GbdtlrError, match="exists, and is not"):
            save(path)
    assert cli("demo", "-o", tmp_path).code == 1
    assert path.read_text() == "a,b\n1,2\n"
