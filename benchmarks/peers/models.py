"""The peers, as their users run them. Each takes frames and returns test probabilities."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

TUNING_SHARE = 0.15  # the last training rows, on which a peer chooses its settings
CLASSIC = {
    "num_leaves": 64,
    "learning_rate": 0.01,
    "feature_fraction": 0.9,
    "bagging_fraction": 0.8,
    "bagging_freq": 5,
}


def normalised_entropy(labels, probabilities, rate):
    return log_loss(labels, probabilities) / -(rate * np.log(rate) + (1 - rate) * np.log(1 - rate))


def coded(train, test, categorical):
    """Both frames, with each category as a pandas category of the training values."""
    train = train.astype(dict.fromkeys(categorical, "category"))
    known = {name: train[name].cat.categories for name in categorical}
    recoded = {
        name: pd.Categorical.from_codes(values.get_indexer(test[name]), values)
        for name, values in known.items()
    }
    return train, test.assign(**recoded)


def boost(train, labels, rounds, threads, valid=None, **params):
    params |= {"objective": "binary", "num_threads": threads, "verbosity": -1}
    data = lightgbm.Dataset(train, labels)
    if valid is None:
        return lightgbm.train(params, data, rounds)
    stop = [lightgbm.early_stopping(50, verbose=False)]
    return lightgbm.train(params, data, rounds, [data.create_valid(*valid)], callbacks=stop)


def ordinal(frame):
    return frame.assign(**{name: frame[name].cat.codes for name in frame.select_dtypes("category")}).astype(
        float
    )


def one_hot_leaves(booster, frame):
    leaves = booster.predict(frame, pred_leaf=True)
    columns = leaves + np.arange(leaves.shape[1], dtype=np.int32) * CLASSIC["num_leaves"]
    starts = np.arange(0, leaves.size + 1, leaves.shape[1])
    shape = len(leaves), leaves.shape[1] * CLASSIC["num_leaves"]
    return sparse.csr_matrix((np.ones(leaves.size), columns.ravel(), starts), shape)


def fit_classic(train, labels, threads):
    """`train` holds pandas categories. Returns a function from a like frame to probabilities."""
    train = ordinal(train)
    booster = boost(train, labels, 100, threads, **CLASSIC)
    with warnings.catch_warnings(action="ignore"):
        linear = LogisticRegression(C=0.05).fit(one_hot_leaves(booster, train), labels)
    return lambda test: linear.predict_proba(one_hot_leaves(booster, ordinal(test)))[:, 1]


def classic_recipe(train, labels, test, categorical, threads):
    train, test = coded(train, test, categorical)
    return fit_classic(train, labels, threads)(test)


def binned(train, test, categorical):
    """Both frames as codes, with each number in 16 bins."""
    train, test = (ordinal(frame) for frame in coded(train, test, categorical))
    for name in train.columns.difference(categorical):
        edges = np.unique(np.nanquantile(train[name], np.arange(1, 16) / 16))
        train[name], test[name] = (
            np.searchsorted(edges, f[name]) + 99 * f[name].isna() for f in (train, test)
        )
    return train, test


def logistic(train, labels, test, categorical, threads):
    train, test = binned(train, test, categorical)
    encoder = OneHotEncoder(handle_unknown="ignore")
    matrix, cut = encoder.fit_transform(train), int(len(train) * (1 - TUNING_SHARE))

    def fit(c, rows):
        return LogisticRegression(C=c, max_iter=1000).fit(matrix[rows], labels[rows])

    def loss(c):
        return log_loss(labels[cut:], fit(c, slice(cut)).predict_proba(matrix[cut:]))

    best = min((0.01, 0.03, 0.1, 0.3, 1, 3), key=loss)
    return fit(best, slice(None)).predict_proba(encoder.transform(test))[:, 1]


def lightgbm_default(train, labels, test, categorical, threads):
    train, test = coded(train, test, categorical)
    return boost(train, labels, 100, threads).predict(test)


def lightgbm_stopped(train, labels, test, categorical, threads):
    train, test = coded(train, test, categorical)
    cut, params = int(len(train) * (1 - TUNING_SHARE)), {"learning_rate": 0.05, "feature_fraction": 0.7}
    trial = boost(train[:cut], labels[:cut], 3000, threads, (train[cut:], labels[cut:]), **params)
    return boost(train, labels, trial.best_iteration, threads, **params).predict(test)


def catboost(train, labels, test, categorical, threads):
    from catboost import CatBoostClassifier

    train, test = (frame.fillna(dict.fromkeys(categorical, "")) for frame in (train, test))
    model = CatBoostClassifier(
        cat_features=categorical, thread_count=threads, verbose=0, allow_writing_files=False
    )
    return model.fit(train, labels).predict_proba(test)[:, 1]


PEERS = (classic_recipe, logistic, lightgbm_default, lightgbm_stopped, catboost)
