"""Scoring rows given as dicts, in microseconds."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from gbdtlr.columns.codec import records
from gbdtlr.columns.dicts import Row, Speller
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.schema import Schema
from gbdtlr.model.scoring import Scorer, score, score_text
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.jit import bound

_NOT_COUNTED = np.zeros(0, np.int64)


class DictScorer:
    """Safe to call from many threads."""

    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self._schema, self._scorer, self._speller = schema, scorer, Speller(schema)
        self._codecs, self._categories = records(schema.columns), len(schema.categories)
        self._kernel = bound(score_text, scorer, self._codecs, b"", np.empty((1, 1)), _NOT_COUNTED)

    def one(self, row: Row) -> float:
        out = np.empty((1, 1))
        if not self._kernel(self._scorer, self._codecs, self._speller.one(row), out, _NOT_COUNTED):
            self._as_table([row], None, lambda _: "The row", out, _NOT_COUNTED)
        return out.item(0)

    def many(self, rows: Sequence[Row], context: Row | None, unseen: Ints) -> Doubles:
        """The rows' predictions. Their unseen values are added to `unseen[categories]`."""
        out = np.empty((len(rows), 1))
        if len(unseen) != self._categories:
            raise ValueError("`unseen` needs one count for each category.")
        with contextlib.suppress(GbdtlrError):  # it is met again below, where its row is named
            if not rows or self._kernel(
                self._scorer, self._codecs, self._speller.many(rows, context), out, unseen
            ):
                return out[:, 0]
        self._as_table(rows, context, "rows[{}]".format, out, unseen)
        return out[:, 0]

    def _as_table(
        self,
        given: Sequence[Row],
        context: Row | None,
        where: Callable[[int], str],
        out: Doubles,
        unseen: Ints,
    ) -> None:
        rows = Reading(self._schema, {}).rows(self._speller.batch(given, context, where))
        score(self._scorer, rows.keys, rows.numbers, rows.bags, out, unseen)
