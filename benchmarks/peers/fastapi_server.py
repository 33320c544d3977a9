"""The usual way to serve LightGBM: FastAPI on Uvicorn, with a pandas frame for each request.

It is written with care for speed: categories are encoded with dicts rather than by pandas, the booster
gets an array and one thread, the handler runs on the event loop, and there is no access log. It scores
the trees alone, which is less work than GBDT+LR.
"""

import pickle
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

Row = dict[str, str | int | float | None]


class Request(BaseModel):
    rows: list[Row]
    context: Row = {}
    top_k: int | None = None


class Answer(BaseModel):
    probabilities: list[float]
    top_k: list[int] | None = None


def features(rows: list[Row], context: Row, columns: list[str], codes: dict[str, dict]) -> np.ndarray:
    def encoded(row: Row) -> Row:
        return {name: codes[name].get(value, -1) if name in codes else value for name, value in row.items()}

    shared = encoded(context)
    frame = pd.DataFrame([shared | encoded(row) for row in rows], columns=columns)
    frame["hour"] %= 100  # YYMMDDHH
    return frame.to_numpy(np.float64)


def train(frame: pd.DataFrame, labels: pd.Series, trees: int, leaves: int, path: Path) -> None:
    columns, texts = list(frame), list(frame.select_dtypes(exclude="number"))
    codes = {name: {value: code for code, value in enumerate(frame[name].unique())} for name in texts}
    x = features(frame.to_dict("records"), {}, columns, codes)
    data = lightgbm.Dataset(x, labels, feature_name=columns, categorical_feature=texts)
    booster = lightgbm.train({"objective": "binary", "num_leaves": leaves, "verbose": -1}, data, trees)
    path.write_bytes(pickle.dumps((booster, columns, codes)))


def make_app(path: Path) -> FastAPI:
    booster, columns, codes = pickle.loads(path.read_bytes())
    app = FastAPI()

    @app.post("/predict", response_model_exclude_none=True)
    async def predict(request: Request) -> Answer:
        scores = booster.predict(features(request.rows, request.context, columns, codes), num_threads=1)
        best = np.argsort(-scores)[: request.top_k].tolist() if request.top_k else None
        return Answer(probabilities=scores.tolist(), top_k=best)

    return app


if __name__ == "__main__":
    uvicorn.run(make_app(Path(sys.argv[1])), port=int(sys.argv[2]), log_level="warning", access_log=False)
