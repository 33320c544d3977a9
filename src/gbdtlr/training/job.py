"""What a run of training starts from. Each stage returns a subclass that adds what it has found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gbdtlr.logs.log import Log
from gbdtlr.runtime.executor import Executor
from gbdtlr.training.options import Options

Progress = Callable[[str, int, int | None], None]  # stage, done, total


def silent(stage: str, done: int, total: int | None) -> None:
    """Report no progress."""


@dataclass(frozen=True, kw_only=True)
class Job:
    log: Log
    options: Options
    executor: Executor
    progress: Progress = silent

    def __getstate__(self) -> dict[str, Any]:
        """A stage's work on a sample runs where the sample lies, and needs neither of these."""
        return vars(self) | {"log": None, "progress": silent}
