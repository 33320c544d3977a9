"""What each column of a log is for."""

from typing import Any, Literal

import msgspec

Task = Literal["classification", "regression"]
Clock = Literal["hour of day", "weekday"]


class Column(msgspec.Struct, frozen=True):
    """An input. An integer column is both: a number for the trees, and a category."""

    name: str
    number: bool
    category: bool
    clock: Clock | None = None  # derived from the time column, not read

    @property
    def role(self) -> str:
        return " and ".join(["number"] * self.number + ["category"] * self.category)


class Schema(msgspec.Struct, frozen=True):
    """The columns that a model reads. Derived ones come last."""

    columns: tuple[Column, ...]
    header: tuple[str, ...]  # every column of the training log, in order, for headerless files
    label: str
    task: Task = "classification"
    positive: str | None = None  # None for the usual spellings of yes and no
    negative: str | None = None
    time: str | None = None
    time_format: str = ""
    id: str | None = None
    weight: str | None = None

    @property
    def numbers(self) -> list[Column]:
        """In the order of `Rows.numbers`."""
        return [column for column in self.columns if column.number]

    @property
    def categories(self) -> list[Column]:
        """In the order of `Rows.keys`."""
        return [column for column in self.columns if column.category]

    @property
    def needs_time(self) -> bool:
        return any(column.clock for column in self.columns)

    @property
    def inputs(self) -> list[str]:
        """The columns that a row must have to be scored."""
        names = [column.name for column in self.columns if not column.clock]
        return [*names, self.time] if self.time and self.needs_time else names

    @property
    def texts(self) -> list[str]:
        """The columns whose values are never numbers."""
        names = [column.name for column in self.columns if not column.number]
        return [*names, self.id] if self.id else names


def on_clock(clock: Clock, seconds: Any) -> Any:
    """The hour (UTC, or as written where no zone was given) or the weekday (Monday is 0), of a number or an array."""
    return seconds // 3600 % 24 if clock == "hour of day" else (seconds // 86400 + 3) % 7
