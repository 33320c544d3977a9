"""What must hold of a loaded model, since kernels check no bounds."""

import itertools

import numpy as np

from gbdtlr.columns.items import MAX_DIMENSIONS
from gbdtlr.columns.links import link_records
from gbdtlr.evaluation.yardstick import MODELS
from gbdtlr.features.plan import FACTORS, MAX_BINS, MAX_ORDER, NUMBER
from gbdtlr.features.store import Store
from gbdtlr.linear.learner import VARIANCE
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.live_stage import BELIEF, FEED_STATES, PRIOR, WEIGHT_COLUMNS, LiveStage
from gbdtlr.model.parts import Head
from gbdtlr.runtime.arrays import Records
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.lanes import LANES

_MAX_WIDTH = 100_000  # columns, fields, features or trees
_LARGEST = 1e100  # sums of these stay finite
_LARGEST_FACTOR = 1e6  # and products of these, as 32-bit floats


def check(model: Fitted) -> None:
    """Raise unless every shape and index is in range, and every weight is finite."""
    for check_part in (
        _check_plan,
        _check_bags,
        _check_store,
        _check_factors,
        _check_head,
        _check_live,
        _check_summary,
    ):
        check_part(model)


def _check_plan(model: Fitted) -> None:
    schema, plan = model.schema, model.plan
    categories, numbers, fields = len(schema.categories), len(schema.numbers), plan.fields
    _require(
        schema.columns and all(codec.number or not codec.time_format for codec in schema.columns), "columns"
    )
    _require(
        all(codec.role for codec in schema.columns) and (schema.time_format or not schema.time), "columns"
    )
    _require(max(map(len, (schema.columns, fields, plan.binnings, plan.features))) <= _MAX_WIDTH, "width")
    _require((plan.binnings["number"] < numbers).all(), "binnings")
    _require(len(fields) and (fields["order"] <= MAX_ORDER).all() and plan.drift >= 0, "fields")
    _require(((fields["prior"] > 0) & np.isfinite(fields["prior"])).all(), "fields")
    used = np.arange(MAX_ORDER) < fields["order"][:, None]
    _require((fields["sources"][used] < categories + len(plan.binnings) + len(schema.bags)).all(), "fields")
    alone = fields["sources"][fields["order"] == 1, 0]
    _require(np.isin(np.arange(categories + len(plan.binnings)), alone).all(), "fields")
    _check_features(model, plan.features)


def _check_features(model: Fitted, features: Records) -> None:
    plan, numbers, fields = model.plan, len(model.schema.numbers), model.plan.fields
    kind, source = features["kind"], features["source"]
    limits = np.select([kind == NUMBER, kind == FACTORS], [numbers, len(plan.paired) // 2], len(fields))
    _require(((kind <= FACTORS) & (source < limits)).all(), "features")


def _check_bags(model: Fitted) -> None:
    schema, plan, singles = model.schema, model.plan, len(model.schema.categories) + len(model.plan.binnings)
    _require(len(plan.scalings) == len(schema.bags) < len(plan.fields), "bags")
    for field in range(len(plan.fields)):
        own = (singles + field - plan.bag_fields.start,) * (field in plan.bag_fields)
        _require(
            plan.sources(field) == own if own else max(plan.sources(field), default=-1) < singles, "fields"
        )
    for codec, (power, scale, centre) in zip(schema.bags, plan.scalings.tolist(), strict=True):
        vector = 0 < codec.size <= MAX_DIMENSIONS and 0 <= centre <= len(plan.centres) - codec.size
        _require(vector and not codec.category if codec.bag == "vector" else centre < 0 == codec.size, "bags")
        _require(not codec.number and 0 <= power <= 1 and 0 < scale <= _LARGEST_FACTOR, "bags")
        _require(codec.separator is None or (len(codec.separator) == 1 and codec.separator.isascii()), "bags")
    _require((np.abs(plan.centres) <= 1).all(), "bags")
    links = [bool(codec.link) for codec in schema.numbers]
    _require(
        links == sorted(links) and len({codec.name for codec in schema.columns}) == len(schema.columns),
        "columns",
    )
    for codec in schema.columns:
        compares = codec.link in ("holds", "shares", "overlap", "cosine")
        _require(
            compares == bool(codec.other) and (not codec.link or (codec.number and not codec.category)),
            "links",
        )
    link_records(schema)  # which fails on a name that is not there


def _check_store(model: Fitted) -> None:
    beliefs = model.store.entries["beliefs"]
    _check_entries(model.store, len(model.plan.fields))
    _require(beliefs.shape[1] == 2 and beliefs[:, VARIANCE].min() >= 0, "store")


def _check_factors(model: Fitted) -> None:
    paired, blend, vectors = model.plan.paired, model.plan.blend, model.factors.entries["vectors"]
    _check_entries(model.factors, len(paired))
    _require(
        len(paired) == 2 * len(blend) - 2 <= _MAX_WIDTH and (np.abs(blend) < _LARGEST_FACTOR).all(), "pairs"
    )
    _require(
        ((paired >= 0) & (paired < len(model.schema.categories) + len(model.schema.bags))).all(), "pairs"
    )
    _require((paired[::2] < len(model.schema.categories)).all(), "pairs")
    _require(vectors.shape[1] in (2 * LANES, 4 * LANES), "factors")
    _require(max(vectors.max(initial=0), -vectors.min(initial=0)) < _LARGEST_FACTOR, "factors")
    _require(vectors[:, vectors.shape[1] // 2 :].min(initial=0) >= 0, "factors")


def _check_entries(store: Store, fields: int) -> None:
    counts = store.entries["counts"]
    _require(
        len(store.admitted) == fields and ((store.admitted >= 0) & (store.admitted < 2**48)).all(), "store"
    )
    _require(len(counts) >= fields and counts.shape[1] == 4, "store")
    for array in store.entries.values():
        _require(
            len(array) == len(counts) and np.isfinite([array.min(initial=0), array.max(initial=0)]).all(),
            "store",
        )
    _require(np.count_nonzero(store.slots["key"]) < 0.9 * len(store.slots), "index")  # a search must end
    _require(store.slots["position"].max() < max(len(counts), 1), "index")


def _check_head(model: Fitted) -> None:
    objective, head = model.objective, model.head
    _require(objective.clicks == (model.schema.task == "classification"), "task")
    _require(0 < objective.average < 1 or not objective.clicks, "click rate")
    _require(min(objective.spread, objective.weight_scale) > 0 <= head.prior, "scales")
    _require(0 < objective.negatives_kept <= 1, "scales")
    _require(max(abs(objective.average), objective.spread) < _LARGEST, "weights")
    for term in objective.terms:
        _require(0 <= term.number < len(model.schema.numbers), "terms")
        _require(len(term.effects) == len(term.edges) + 1 <= MAX_BINS, "terms")
        _require(np.abs([*term.effects, term.missing, *objective.shares]).max() < _LARGEST_FACTOR, "terms")
    _check_trees(head)


def _check_trees(head: Head) -> None:
    forest, bounds = head.forest, head.bounds
    forest.validate()
    _require(forest.n_trees <= _MAX_WIDTH and len(forest.base_score) == 1, "trees")
    _require(len(bounds) > 1 and bounds[0] == 0 and bounds[-1] == forest.n_trees, "forests")
    _require((bounds[1:] >= bounds[:-1]).all(), "forests")
    _require(len(head.means) == len(head.variances) == len(head.support) == len(forest.leaf_values), "leaves")
    terms = head.intercept, head.slope, head.start, head.prior
    for weights in (head.means, head.variances, forest.leaf_values, terms):
        _require((np.abs(weights) < _LARGEST).all(), "weights")


def _check_live(model: Fitted) -> None:
    if model.live is None:
        return
    arrays, pace, head, plan = model.live.arrays, model.live.pace, model.live.head, model.plan
    _check_trees(head)
    _check_features(model, arrays["features"])
    tracks, weights, bags = arrays["tracks"], arrays["weights"], len(plan.scalings)
    _require(model.schema.time and pace.delay >= 0 and min(pace.longest_gap, *pace.half_lives) > 0, "pace")
    _require(0 <= pace.forgetting <= 1, "pace")
    _require(len(tracks) <= _MAX_WIDTH and (tracks["order"] <= MAX_ORDER).all(), "tracks")
    _require((tracks["sources"] < max(len(model.schema.categories), 1)).all(), "tracks")
    _require(len(model.schema.categories) or not tracks["order"].any(), "tracks")
    _require(
        len(weights) > len(plan.fields) and weights.shape[1] == WEIGHT_COLUMNS and len(arrays["recency"]) > 1,
        "state",
    )
    _require(
        all(len(arrays[name]) == len(arrays[f"{name}.keys"]) for name in ("weights", "recency")), "state"
    )
    _require(arrays["leaves"].shape == (len(head.means) + 1, 2) and arrays["clock"].shape == (1,), "state")
    for beliefs in (weights, arrays["leaves"]):
        _require(max(beliefs.max(), -beliefs.min()) < _LARGEST, "state")
    _require(
        min(weights[:, BELIEF + VARIANCE : PRIOR + 1].min(), arrays["leaves"][:, VARIANCE].min(), head.prior)
        >= 0,
        "state",
    )
    _require(
        max(weights[:, BELIEF + VARIANCE].max(), weights[:, PRIOR].max(), arrays["leaves"][:, VARIANCE].max())
        < 1e12,
        "state",
    )
    widths = {"indices": len(plan.fields) - bags, "tracked": len(tracks), "bounds": bags + bool(bags)}
    _check_queue(model.live, widths | {"leaves": int(np.diff(head.bounds).max())})


def _check_queue(stage: LiveStage, widths: dict[str, int]) -> None:
    queue = {
        name.removeprefix("queue."): array
        for name, array in stage.arrays.items()
        if name.startswith("queue.")
    }
    clock, impressions, head = stage.arrays["clock"][0], queue["impressions"], stage.head
    _require(all(queue[name].shape == (len(impressions), width) for name, width in widths.items()), "queue")
    _require(
        0 == clock["open"] == clock["untaught"] <= clock["unseen"] <= clock["end"] == len(impressions),
        "queue",
    )
    _require(0 <= clock["doubted"] <= clock["end"] and 0 <= clock["fault"] < len(FEED_STATES), "queue")
    _require(0 <= clock["reported"] <= 1 and np.isfinite(clock["evidence"]).all(), "queue")
    _require(0 <= clock["dropped"] < 2**62 and np.isfinite([clock["now"], clock["active"]]).all(), "queue")
    _require(
        all(
            (np.abs(impressions[name]) < _LARGEST).all()
            for name in ("label", "weight", "margin", "offset", "score")
        ),
        "queue",
    )
    for name, table in (("indices", "weights"), ("items", "weights"), ("tracked", "recency")):
        _require(queue[name].max(initial=0) < len(stage.arrays[table]), "queue")
    ends = np.concatenate([[0], queue["bounds"].ravel(), [len(queue["items"])]])
    _require((np.diff(ends) >= 0).all() and len(queue["values"]) == len(queue["items"]), "queue")
    _require((np.abs(queue["values"]) < 1e30).all() and (impressions["weight"] >= 0).all(), "queue")
    _require((impressions["forest"] < head.forests).all(), "queue")
    for forest, (first, stop) in enumerate(itertools.pairwise(head.bounds)):
        leaves = queue["leaves"][impressions["forest"] == forest, : stop - first]
        _require((leaves < np.diff(head.forest.leaf_offsets)[first:stop]).all(), "queue")


def _check_summary(model: Fitted) -> None:
    summary = model.summary
    _require(len(model.sketch.hashes) == len(model.sketch.counts), "sketch")
    _require(len(summary.unseen) in (0, len(model.schema.categories)), "summary")
    _require(summary.validation is None or tuple(summary.validation.models) == MODELS, "summary")
    _require(np.isfinite([summary.profile.skill or 0, *summary.profile.drifts.values()]).all(), "summary")
    _require(len(summary.gains) == len(model.plan.crosses), "summary")


def _require(holds: object, part: str) -> None:
    if not holds:
        raise GbdtlrError(f"see its {part}")
