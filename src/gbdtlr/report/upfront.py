"""Checks of what will be measured after training, made before training starts."""

from collections.abc import Sequence

from gbdtlr.logs.log import Log
from gbdtlr.report.findings import not_held
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.training.columns import first_roles
from gbdtlr.training.options import Options


def check_test(log: Log, options: Options, test: Log) -> None:
    """Refuse a test log that lacks a column which the model may come to need."""
    schema = first_roles(log, options)[0].schema
    for name in filter(None, [schema.label, schema.time, *schema.inputs]):
        try:
            test.require(name)
        except GbdtlrError as fault:
            remedy = " To train without it, pass --ignore." if name in schema.inputs else ""
            raise GbdtlrError(f"The test log cannot be scored. {fault}{remedy}") from None


def segment_columns(by: Sequence[str], log: Log, options: Options, test: Log | None) -> list[str]:
    """The `--by` columns, as the measured log spells them."""
    names = [(test or log).require(name) for name in by]
    for name in names:
        if not test and name not in first_roles(log, options)[0].schema.inputs:
            raise GbdtlrError(not_held(name))
    return names
