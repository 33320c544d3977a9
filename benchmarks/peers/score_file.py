"""Read, encode and predict with pandas and LightGBM: `score_file.py FOLDER LOG OUTPUT`."""

import pickle
import sys
from pathlib import Path

import lightgbm
import pandas as pd

folder, log, output = map(Path, sys.argv[1:])
booster = lightgbm.Booster(model_file=folder / "model.txt")
known = pickle.loads((folder / "categories.pickle").read_bytes())
frame = pd.read_csv(log, dtype={"id": str} | dict.fromkeys(known, "category"))
features = pd.DataFrame(
    {name: frame[name].cat.set_categories(values).cat.codes for name, values in known.items()}
)
features["hour_of_day"] = frame["hour"] % 100
pd.DataFrame({"id": frame["id"], "click": booster.predict(features.to_numpy("float32"))}).to_csv(
    output, index=False
)
