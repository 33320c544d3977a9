"""Between reading and planning: settling the roles, making the rows independent, refusing a log that misleads."""

import dataclasses

from msgspec.structs import replace

from gbdtlr.model.sketch import Sketch
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.training.groups import find_group, recurrence
from gbdtlr.training.independence import OVERRULE, keep_together, mend
from gbdtlr.training.late_labels import label_delay, refuse_late_labels
from gbdtlr.training.leaks import refuse_leaks
from gbdtlr.training.order import Ordered, Run
from gbdtlr.training.recipe import sample_rows
from gbdtlr.training.roles import Ingested, Roles, screen

_RECURRING = 0.05  # the share of its rows that must come at a later time, for a group's id to be an input


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arranged(Ingested):
    sketch: Sketch


def arrange(run: Ingested) -> Arranged:
    run.progress("Checking the rows", 0, None)
    _require_both_classes(run)
    if run.options.live is not None:
        label_delay(run.options.live, run.roles.schema, run.ordered.span)
    size, seed, fetch = sample_rows(run.ordered), run.options.seed, run.executor.fetch
    roles = fetch(screen, run.ordered.sample(size), run.ordered, run.roles)
    ordered, sketch, counted, notes = mend(run.ordered, roles.schema, seed)
    roles = roles._replace(schema=replace(roles.schema, counted=counted), notes=roles.notes + notes)
    if ordered.rows < run.ordered.rows:  # without its copies, a column may never repeat
        roles = fetch(screen, ordered.sample(size), ordered, roles)
    roles = fetch(_with_group, ordered.sample(size), ordered, roles)
    if roles.schema.group:
        ordered = keep_together(ordered, roles.schema.group, seed)
    fetch(_refuse_misleading, ordered.sample(size), ordered, roles, run.options.force)
    return Arranged(**vars(dataclasses.replace(run, roles=roles, ordered=ordered)), sketch=sketch)


def _refuse_misleading(drawn: Run, ordered: Ordered, roles: Roles, force: bool) -> None:
    sample = drawn.rows.narrowed(ordered.schema, roles.schema)
    refuse_leaks(roles.schema, sample, roles.kept)
    if roles.schema.time and not force:
        refuse_late_labels(roles.schema, sample)


def _require_both_classes(run: Ingested) -> None:
    schema, average = run.roles.schema, run.ordered.average
    if schema.task == "classification" and not run.ordered.varied and average in (0, 1):
        found = "every row is a click" if average else "no row is a click"
        hint = f" Is {quoted(run.options.positive)} the right `--positive`?" * bool(
            schema.positive and not average
        )
        raise GbdtlrError(f"Column {quoted(schema.label)} has one class: {found}. Training needs both.{hint}")


def _with_group(drawn: Run, ordered: Ordered, roles: Roles) -> Roles:
    """The group's column stays an input only if the user asks, or if its values come again at later times."""
    schema, sample = roles.schema, drawn.rows
    inputs, share = sample.narrowed(ordered.schema, schema), sample.size / ordered.rows
    if not (schema.group or schema.independent) and (found := find_group(schema, inputs, share)):
        schema = replace(schema, group=found[0])
        note = f"Column {quoted(found[0])} was taken for a group of rows, since {found[1]}.{OVERRULE}"
        roles = roles._replace(schema=schema, notes=[*roles.notes, note])
    if not schema.group or schema.group in roles.kept:
        return roles
    keys = sample.keys[:, [codec.name for codec in ordered.schema.categories].index(schema.group)]
    if schema.time and recurrence(keys, sample.time) > _RECURRING:
        return roles
    return roles.narrowed([codec for codec in schema.columns if codec.name != schema.group], roles.dropped)
