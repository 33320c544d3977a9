"""The exported library: its speed beside CatBoost's, and with --check, its scores beside `predict`'s.

Each DATA folder is laid out as for suite.py. It needs cc and c++.
"""

import argparse
import itertools
import json
import random
import re
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from support import logs
from support.measuring import heading, row, timed

import gbdtlr

HERE = Path(__file__).parent
TIMED_ROWS = 100_000  # all different, so that a large model does not stay in cache
PEER_ROWS, PEER_TREES = 32_000, 100  # a small model, whose C++ compiles in a minute
CPUS = {"portable": None, "x86-64-v3": "x86-64-v3"}
SPLICES = [b"", *b'[ ] " \\ , : - e 1e999 \\ud83d \xff \xc3 \xf0\x9f e\xcc\x81'.split(), b"9" * 2000]


def texts(path, rows=None):
    return pd.read_csv(path, dtype=str, keep_default_na=False, nrows=rows)


def tabbed(frame):
    return "".join("\t".join(cells) + "\n" for cells in [frame.columns, *frame.to_numpy()]).encode()


def linked(folder):
    return f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lgbdtlr"


def train(data, about):
    return gbdtlr.train(data, **{name: about.get(name) for name in ("label", "positive", "time", "id")})


def spoilt(lines):
    """The header, and each line with a few bytes replaced."""
    draw = random.Random(0)
    yield lines[0]
    for line in draw.choices(lines[1:], k=20_000):
        at = draw.randrange(len(line))
        yield line[:at] + b"".join(draw.choices(SPLICES, k=2)) + line[at + draw.randrange(8) :]


def check(sets, folder):
    """The C example scores each test file on its four threads, with an empty environment."""
    heading("set", "rows", "largest difference", "spoilt rows refused", "sanitizer", "export s", "MB")
    for data, about in sets:
        model = train(data / "train.csv.gz", about)
        exported, seconds = timed(model.export, folder)
        given = tabbed(texts(data / "test.csv.gz")[exported.columns])
        build = "cc", HERE.parent / "examples/score.c", "-pthread", *linked(folder), "-o", folder / "score"
        subprocess.run(build, check=True)
        scores = np.array(subprocess.check_output(folder / "score", input=given, env={}).split(), float)
        difference = np.abs(scores - model.predict(data / "test.csv.gz")).max()
        subprocess.run([*build, "-fsanitize=address"], check=True)
        bad = b"\n".join(spoilt(given.splitlines()))
        done = subprocess.run(folder / "score", input=bad, env={}, capture_output=True)
        clean = not done.stderr and done.returncode >= 0
        row(
            data.name,
            f"{len(scores):,}",
            f"{difference:.0e}",
            f"{done.stdout.count(b'nan') / len(done.stdout.split()):.0%}",
            "clean" if clean else "FAULT",
            f"{seconds:.0f}",
            f"{exported.library.stat().st_size / 1e6:.0f}",
        )


def build_timer(folder, frame, *flags):
    (folder / "rows.tsv").write_bytes(tabbed(frame))
    subprocess.run(["c++", HERE / "support/timer.cpp", "-O2", *flags, "-o", folder / "timer"], check=True)


def prepare_ours(log, folder):
    model = train(log.train, log.roles)
    for name, cpu in CPUS.items():
        columns = model.export(folder / name, cpu=cpu).columns
        build_timer(folder / name, texts(log.test, TIMED_ROWS)[columns], *linked(folder / name))
    return model


def train_catboost(log, path, trees=None):
    from catboost import CatBoostClassifier, Pool

    frame = texts(log.train, PEER_ROWS)
    pool = Pool(frame[log.categorical], frame[log.roles["label"]], log.categorical)
    model = CatBoostClassifier(trees, verbose=0, allow_writing_files=False).fit(pool)
    model.save_model(path)
    return model, pool


def prepare_catboost(log, folder):
    model, pool = train_catboost(log, folder / "small.cbm", PEER_TREES)
    model.save_model(folder / "catboost.cpp", "cpp", pool=pool)
    source = (folder / "catboost.cpp").read_text()
    source = filled_by_loop(source, r"(?<=IndexHashViewer = )\{.*\}", "unsigned long long", "unsigned")
    source = filled_by_loop(source, r"(?s)(?<=CatFeatureHashes = )\{.*?\n\}", "std::string", "int")
    (folder / "catboost.cpp").write_text(source)
    flags = "-march=x86-64-v3", "-DNDEBUG", "-DCATBOOST", f"-I{folder}"
    build_timer(folder, texts(log.test, TIMED_ROWS)[log.categorical], *flags)


def filled_by_loop(source, pattern, key, value):
    """The same hash tables, filled from arrays at start-up. As CatBoost writes them, GCC takes many minutes."""
    entry = f"struct {{ {key.replace('std::string', 'const char *')} key; {value} value; }}"
    loop = f"std::unordered_map<{key}, {value}> map; for (auto &e : all) map.emplace(e.key, e.value);"
    return re.sub(pattern, rf"[] {{ static const {entry} all[] = \g<0>; {loop} return map; }}()", source)


def microseconds(folder, rows_a_call):
    with (folder / "rows.tsv").open() as rows:
        return float(subprocess.check_output([folder / "timer", str(rows_a_call)], stdin=rows))


def catboost_applier(folder, name):
    """All the rows in one call on one thread. Their strings are hashed before the clock starts."""
    from catboost import CatBoostClassifier, Pool

    model = CatBoostClassifier().load_model(folder / name)
    frame = pd.read_csv(folder / "rows.tsv", sep="\t", dtype=str, keep_default_na=False)
    pool = Pool(frame, cat_features=list(frame))
    timer = timeit.Timer(
        lambda: model.predict(pool, "RawFormulaVal", thread_count=1), timer=time.process_time
    )
    return min(timer.repeat(5, 1)) / len(frame) * 1e6


def measure(folder):
    heading("scorer", "rows a call", "µs a row")
    for name, rows in itertools.product(CPUS, (1, 200)):
        row(f"gbdtlr, {name}", rows, f"{microseconds(folder / name, rows):.2f}")
    row(f"CatBoost's C++, {PEER_TREES} trees", 1, f"{microseconds(folder, 1):.2f}")
    for path in sorted(folder.glob("*.cbm")):
        row(f"CatBoost's applier, {path.stem}", "all", f"{catboost_applier(folder, path.name):.2f}")


def compare(log, folder):
    print(f"\n{log.train}: {prepare_ours(log, folder)}")
    prepare_catboost(log, folder)
    measure(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="*")
    parser.add_argument("--check", action="store_true", help="compare scores on every set, and time nothing")
    parser.add_argument("--rows", type=int, default=4_000_000, help="of the synthetic log")
    args = parser.parse_args()
    listed = [(data, json.loads((data / "suite.json").read_text())) for data in args.data]
    sets = [(data / name, about) for data, own in listed for name, about in own.items()]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if args.check:
            check(sets, folder)
            return
        compare(logs.make("avazu", args.rows), folder)
        for data, about in sets:
            if data.name == "avazu":
                log = logs.Log(data / "train.csv.gz", data / "test.csv.gz", about["categorical"], about)
                train_catboost(log, folder / "default.cbm")
                compare(log, folder)


if __name__ == "__main__":
    main()
