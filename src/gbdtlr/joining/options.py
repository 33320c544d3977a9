"""What a user can ask of a join. Importing this is cheap, since the command line's help is made from it."""

import dataclasses
from collections.abc import Sequence

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.options import option


@dataclasses.dataclass(frozen=True, kw_only=True)
class JoinOptions:
    on: Sequence[str] = option("A,B", "The columns by which a click finds its impression.", ())
    time: str | None = option("COL", "When each impression was shown.")
    click_time: str | None = option(
        "COL",
        "When each click came, if not under the same name. Without --clicks, a column of the impressions.",
    )
    window: object = option("DURATION", "How long after its impression a click counts: 30m, 7d...")
    time_format: str | None = option("FORMAT", "A strptime pattern, day-first, month-first...")

    def check(self, *, clicks: bool, tables: bool) -> None:
        if not (clicks or self.click_time or tables):
            raise GbdtlrError("There is nothing to join. Pass `--clicks`, `--click-time` or `--table`.")
        if (clicks or self.click_time) and (not self.time or self.window is None):
            raise GbdtlrError("To label impressions, pass `--time` and `--window`.")
        if clicks != bool(self.on):
            raise GbdtlrError(
                "`--clicks` and `--on` go together: the second names the columns that both logs have."
            )
