"""What a user can ask of training. Importing this is cheap, since the command line's help is made from it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.options import option
from gbdtlr.trees.parameters import main_names

_WAYS = {"up": 1, "1": 1, "down": -1, "-1": -1}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What is left as None is chosen from the data."""

    label: str = option(
        "COL", "The column to predict. Without a header, columns are 1, 2, ...", dataclasses.MISSING
    )
    task: Literal["classification", "regression"] = option(
        "NAME",
        "classification, or regression for amounts.",
        "classification",
        ("classification", "regression"),
    )
    positive: object = option("VALUE", "The label of a click, if not 1, yes or true.")
    time: str | None = option("COL", "When each row happened: rows are learned in that order.")
    time_format: str | None = option("FORMAT", "A strptime pattern, day-first, month-first...")
    id: str | None = option("COL", "The row id, which predict copies to its output.")
    weight: str | None = option("COL", "Each row's weight.")
    trials: str | None = option(
        "COL", "Each row's number of impressions. The label then counts their clicks."
    )
    group: str | None = option("COL", "Rows with one value of it belong together, as a page view's ads do.")
    position: str | None = option("COL", "Where the item was shown, as a number. Scoring may leave it out.")
    monotone: Mapping[str, Any] = option(
        "COL:WAY", "Numbers that only raise the score, or lower it: bid:up,price:down.", ()
    )
    categorical: Sequence[str] = option("A,B", "Columns to take as categories only.", ())
    numeric: Sequence[str] = option("A,B", "Columns to take as numbers only.", ())
    list: Sequence[str] = option("A,B", "Columns to take as lists of items.", ())
    text: Sequence[str] = option("A,B", "Columns to take as words.", ())
    vector: Sequence[str] = option("A,B", "Columns to take as vectors of numbers.", ())
    ignore: Sequence[str] = option("A,B", "Columns to leave out.", ())
    keep: Sequence[str] = option("A,B", "Columns to use even if they seem useless or a leak.", ())
    live: object = option("DELAY", "Also learn from traffic, whose labels come so late: 0s, 5m, 7d...")
    independent: bool = option("", "Look for no copies, counts or groups among the rows.", False)
    force: bool = option("", "Train even if files seem repeated, or the newest labels late.", False)
    negatives_kept: float = option("W", "The share of non-clicks that the log kept.", 1.0, (1e-9, 1.0))
    preset: str = option(
        "NAME", "default, or classic for the textbook recipe.", "default", ("default", "classic")
    )
    trees: int | None = option("N", "Trees in each forest. Default: stop early.", within=(1, 20_000))
    leaves: int | None = option("N", "The most leaves in a tree.", within=(2, 4096))
    depth: int | None = option("N", "The greatest depth of a tree.", within=(1, 64))
    learning_rate: float | None = option("X", "The trees' learning rate.", within=(1e-6, 10.0))
    min_leaf_size: int | None = option("N", "The fewest rows in a leaf.", within=(1, 2**31 - 1))
    subsample: float | None = option("X", "The share of rows that each tree sees.", within=(1e-3, 1.0))
    feature_fraction: float | None = option(
        "X", "The share of features that each tree sees.", within=(1e-3, 1.0)
    )
    C: float | None = option("X", "The inverse L2 penalty. Default: learned.", within=(1e-9, 1e9))
    lightgbm: Mapping[str, Any] | None = option("NAME=VALUE", "Other LightGBM parameters.")
    seed: int = option("N", "The same seed gives the same model.", 0, (0, 2**31 - 100))

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, placeholder = getattr(self, field.name), field.metadata["placeholder"]
            if placeholder == "A,B":
                value = (value,) if isinstance(value, str) else tuple(map(str, value or ()))
            elif placeholder == "COL" and value is not None:
                value = str(value)
            elif field.metadata["within"] and (value is not None or field.default is not None):
                _check(f"`--{field.name.replace('_', '-')}`", value, field.metadata["within"])
            object.__setattr__(self, field.name, value)
        if self.task == "regression" and (
            self.positive is not None or self.negatives_kept != 1 or self.trials
        ):
            raise GbdtlrError(
                "`--positive`, `--trials` and `--negatives-kept` are for clicks, not for `--task regression`."
            )
        if self.trials and self.positive is not None:
            raise GbdtlrError("With `--trials` the label counts clicks, so `--positive` does not apply.")
        if self.live is not None and not self.time:
            raise GbdtlrError("`--live` needs `--time`, to tell what was known when.")
        if self.live is not None and (
            self.weight or self.trials or self.negatives_kept != 1 or self.preset != "default"
        ):
            raise GbdtlrError(
                "A live model counts its traffic, so it trains on every impression: `--live` does not go with"
                " `--weight`, `--trials`, `--negatives-kept` or `--preset classic`."
            )
        if self.preset != "default" and (self.position or self.monotone):
            raise GbdtlrError(
                "`--preset classic` has only trees, so it takes no `--position` or `--monotone`."
            )
        object.__setattr__(self, "monotone", _directions(self.monotone or ()))
        object.__setattr__(self, "lightgbm", main_names(self.lightgbm or {}))
        if self.monotone and "zero_as_missing" in (self.lightgbm or {}):
            raise GbdtlrError(
                "`--monotone` cannot hold with zero_as_missing, which takes 0 out of the order."
            )


def _directions(given: Any) -> dict[str, int]:
    """From `"a:up,b:down"`, a list of such pieces, or a dict."""
    pieces = given.split(",") if isinstance(given, str) else given
    pairs = (
        given.items() if isinstance(given, Mapping) else (str(piece).rpartition(":")[::2] for piece in pieces)
    )
    found: dict[str, int] = {}
    for name, way in pairs:
        direction = _WAYS.get(str(way).strip().lower())
        if not direction or found.setdefault(str(name).strip(), direction) != direction:
            raise GbdtlrError(
                f"`--monotone` takes one way for each column, as in price:down,bid:up, not {quoted(given)}."
            )
    return found


def _check(flag: str, value: Any, within: tuple[Any, ...]) -> None:
    if isinstance(within[0], str):
        if value not in within:
            raise GbdtlrError(f"{flag} takes {' or '.join(within)}, not {quoted(value)}.")
        return
    (low, high), whole = within, isinstance(within[0], int)
    if value is None or isinstance(value, str) or not low <= value <= high or (whole and value % 1):
        raise GbdtlrError(f"{flag} takes a {'whole ' * whole}number from {low} to {high}, not {value!r}.")
