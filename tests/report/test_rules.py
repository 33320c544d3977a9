"""Printed rules are read back as a person would read them, and applied to the rows."""

import json
import operator
import re

import numpy as np
from scipy.special import logit

from gbdtlr.features.plan import CODE, MARGIN, NUMBER, RATE, SHARE
from gbdtlr.report.rules import RuleWriter
from gbdtlr.report.values import field_title

SIGNS = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge, "=": operator.eq}
VALUE = r"-?(?:[\d.]+|inf)%?|the average"


class Reader:
    def __init__(self, model, frame, trace):
        self.frame, self.subjects, objective = frame, {}, model._fitted.objective

        def plain(number):
            return number

        def amount(number):
            return (number - objective.average) / objective.spread

        def margin(chance):
            return logit(chance) - logit(objective.average) - np.log(objective.negatives_kept)

        for (kind, source), values in zip(
            model._fitted.plan.features.tolist(), trace.features.T, strict=True
        ):
            name = (
                model._fitted.schema.numbers[source].name
                if kind == NUMBER
                else field_title(model._fitted, source)
            )
            subject, stored = {
                NUMBER: (name, plain),
                MARGIN: ("LR's estimate", margin if objective.clicks else amount),
                RATE: (f"past click rate of {name}", plain)
                if objective.clicks
                else (f"past mean of {name}", amount),
                SHARE: (f"past share of {name}", plain),
                CODE: (f"code of {name}", plain),
            }[kind]
            self.subjects[subject] = frame[name].to_numpy(np.float32) if subject in frame else values, stored

    def rows(self, text):
        if " and " in text:
            return np.all([self.rows(part) for part in text.split(" and ")], axis=0)
        if text.startswith("("):
            return np.any([self.rows(part) for part in text[1:-1].split(" or ")], axis=0)
        if found := re.fullmatch(r"(.+) is (not )?missing", text):
            return np.isnan(self.subjects[found[1]][0]) != bool(found[2])
        found = re.fullmatch(r"(.+?) (=|≠|in|not in) \{?(.+?)\}?", text)
        if found and found[1] not in self.subjects:
            return self.among(found[1], found[3].split(", ")) != (found[2] in ("≠", "not in"))
        low, low_sign, subject, sign, high = re.fullmatch(
            rf"(?:({VALUE}) ([<≤]) )?(.+) ([<≤>≥=]) ({VALUE})", text
        ).groups()
        values, stored = self.subjects[subject]
        values = np.where(np.isnan(values), 0, values)

        def bound(text):
            if text == "the average":
                return 0
            return np.float32(stored(float(text.rstrip("%")) / (100 if "%" in text else 1)))

        return SIGNS[sign](values, bound(high)) & (SIGNS[low_sign](bound(low), values) if low else True)

    def among(self, name, values):
        texts = [json.loads(value) if value[0] == '"' else value for value in values]
        codes = [int(value[1:]) for value in values if value[0] == "#"]
        named = self.frame[name].fillna("(missing)").isin(texts).to_numpy()
        return named | np.isin(self.subjects[f"code of {name}"][0], codes)


def test_each_rule_selects_exactly_its_leaf(model, later, rows):
    trace, writer = model._fitted.trace(rows)[1], RuleWriter(model._fitted)
    reader, sizes = Reader(model, later, trace), np.diff(model._fitted.head.forest.leaf_offsets)
    assert sizes.sum() > 100
    for tree, size in enumerate(sizes.tolist()):
        for leaf in range(size):
            text = " and ".join(writer.rule(tree, leaf).conditions)
            assert (reader.rows(text) == (trace.leaves[:, tree] == sizes[:tree].sum() + leaf)).all(), text


def test_shown_rules_carry_their_leaf_s_support_and_effect(model):
    rules, head = model.explain(rules=4).rules, model._fitted.head
    assert len(rules) == 4
    for rule in rules:
        at = head.forest.leaf_offsets[rule.tree] + rule.leaf
        assert rule.support == head.support[at]
        assert np.isclose(rule.effect * head.forests / model._fitted.objective.spread, head.means[at])


def test_rules_use_the_log_s_names_and_merge_conditions(models):
    found = models["classic"].explain(rules=100).rules
    conditions = [condition for rule in found for condition in rule.conditions]
    assert any(re.match("设备 .*(手机|平板)", condition) for condition in conditions)
    assert any(re.fullmatch(r"-?\d ≤ slot ≤ \d|slot = -?\d", condition) for condition in conditions)
    assert all(sum("slot" in condition for condition in rule.conditions) <= 1 for rule in found)
