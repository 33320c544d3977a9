import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdtlr
from gbdtlr.export.calling import Library

EXAMPLES = Path(__file__).parents[2] / "examples"
PATTERN = "%d/%b/%Y:%H:%M:%S %z"


@pytest.fixture(scope="session")
def log(shop):
    """Text, with a column of every kind, each of which tells on the label."""
    frame, random = shop(12_000, taste=1.0).drop(columns="chance"), np.random.default_rng(1)
    rows, click = len(frame), frame.pop("click").to_numpy()
    lean = click + random.normal(0, 2, (6, rows))
    time = pd.Timestamp("2024-03-01", tz="Asia/Kolkata") + pd.to_timedelta(np.arange(rows) * 70, "s")
    return frame.map(str).assign(
        at=time.strftime(PATTERN),
        joined=(time - pd.to_timedelta((20 + lean[0]).round(), "D")).strftime("%Y-%m-%d"),
        price=[f"{10 + price:.2f}".replace(".", ",") for price in lean[1]],
        level=["unknown" if level < -2 else str(int(10 * level)) for level in lean[2]],
        device=[str(6236131234567890123 + 1000 * int(at)) for at in lean[3]],
        town=[["Malmö", "Besançon", "서울", "Zürich"][int(at) % 4] for at in lean[4].clip(-1, 2)],
        slot=(4 - lean[5]).clip(1, 8).astype(int).astype(str),
        click=click,
    )


@pytest.fixture(scope="session")
def model(log):
    options = {"time": "at", "time_format": PATTERN, "decimal": ",", "live": "5m", "trees": 20}
    return gbdtlr.train(log[:10_000], "click", position="slot", monotone={"price": "up"}, **options)


@pytest.fixture(scope="session")
def exported(model, tmp_path_factory):
    with pytest.warns(gbdtlr.GbdtlrWarning, match="exported frozen"):
        return model.export(tmp_path_factory.mktemp("export") / "native")


@pytest.fixture(scope="session")
def library(exported):
    return Library(exported.library)


@pytest.fixture(scope="session")
def rows(log, exported):
    """That the model has not seen, as the library takes them."""
    return log[10_000:][exported.columns].to_numpy().tolist()


@pytest.fixture(scope="session")
def c_caller(exported, tmp_path_factory):
    """Build the example with these flags, and give its path."""

    def build(*flags):
        folder, program = exported.library.parent, tmp_path_factory.mktemp("caller") / "score"
        paths = f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}"
        strict = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread"
        command = "cc", EXAMPLES / "score.c", "-o", program, *strict, *flags, *paths, "-lgbdtlr"
        subprocess.run(command, check=True)
        return program

    return build
