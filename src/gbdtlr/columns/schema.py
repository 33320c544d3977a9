"""What each column of a log is for."""

from typing import Literal

import msgspec

from gbdtlr.columns.codec import Codec, Mark
from gbdtlr.logs.request import Layout


class Schema(msgspec.Struct, frozen=True):
    """The columns that a model reads."""

    columns: tuple[Codec, ...]  # its inputs; links come after the other numbers
    header: tuple[str, ...]  # every column of the training log, in order, for headerless files
    label: str
    task: Literal["classification", "regression"] = "classification"
    positive: str | None = None  # None for the usual spellings of yes and no
    negative: str | None = None
    time: str | None = None
    time_format: str = ""
    id: str | None = None
    weight: str | None = None
    counted: bool = False  # whether the weights count rows
    trials: str | None = None  # with it, the label counts clicks
    group: str | None = None  # it may be an input too
    position: str | None = None  # an input that a row to be scored may lack
    independent: bool = False  # the user has said that no rows are copies, counts or groups
    timed: bool = False  # a row to be scored must have its time, as in the live loop
    decimal: Mark | None = None  # of amounts and weights
    layout: Layout | None = None  # if the log was a sparse file

    @property
    def aggregated(self) -> bool:
        """Whether a row may stand for several."""
        return self.counted or bool(self.trials)

    @property
    def numbers(self) -> list[Codec]:
        """In the order of `Rows.numbers`."""
        return [column for column in self.columns if column.number]

    @property
    def categories(self) -> list[Codec]:
        """In the order of `Rows.keys`."""
        return [column for column in self.columns if column.category]

    @property
    def bags(self) -> list[Codec]:
        """In the order of `Rows.bags`."""
        return [column for column in self.columns if column.bag]

    @property
    def inputs(self) -> list[str]:
        """The log's columns that scoring reads."""
        return list(dict.fromkeys(codec.column for codec in self.cells))

    @property
    def optional(self) -> list[str]:
        """The inputs that a row to be scored may lack."""
        return [self.position] if self.position else []

    @property
    def required(self) -> list[str]:
        """The other inputs."""
        return [name for name in self.inputs if name not in self.optional]

    @property
    def cells(self) -> tuple[Codec, ...]:
        """A codec for each cell of a row to be scored: its time if ages need that, then the inputs."""
        read = tuple(codec for codec in self.columns if not codec.link)
        if self.time and (self.timed or any(codec.age for codec in read)):
            return Codec(self.time, time_format=self.time_format), *read
        return read
