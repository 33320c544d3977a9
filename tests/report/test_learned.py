"""The page's effects and rules are read back as a person would read them, and applied to the rows."""

import html
import json
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gbdtlr
from gbdtlr.report import subgroups
from gbdtlr.report.learned import sentence
from gbdtlr.report.privacy import is_personal, masked
from gbdtlr.runtime.wording import abridged

LONG = [f"https://shop.example/{'a' * 80}/{middle}/{'z' * 30}" for middle in ("x", "y", "z")]
DAY = 86_400


def churn_log(rows, seed):
    """Churn rises with the fee, is high on the basic plan, and falls to a third with both family and autopay."""
    random, moods = np.random.default_rng(seed), np.random.default_rng(9).normal(0, 1, 150)
    customer, link, time = (
        random.integers(150, size=rows),
        random.integers(3, size=rows),
        1.7e9 + np.arange(rows),
    )
    log = pd.DataFrame(
        {
            "time": pd.to_datetime(time + 10_000 * seed, unit="s"),
            "customer_id": [f"K{7000 + number}" for number in customer],
            "source": random.choice(["ann@mail.example", "web", "shop"], rows),
            "plan": random.choice(["basic", "family", "pro max"], rows),
            "autopay": random.choice(["yes", "no"], rows),
            "fee": random.gamma(4, 10, rows).round(2),
            "joined": pd.to_datetime(time - random.integers(900 * DAY, size=rows), unit="s"),
            "page": np.array(LONG)[link],
        }
    )
    odds = moods[customer] + (log.fee - 40) / 25 + 1.2 * (log.plan == "basic") + 0.6 * link - 2
    odds += 0.8 * (log.source == "ann@mail.example") - 2.5 * ((log.plan == "family") & (log.autopay == "yes"))
    odds -= (log.time - log.joined).dt.days / 600
    return log.assign(stayed=np.where(odds > random.logistic(size=rows), "no", "yes"))


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    path = tmp_path_factory.mktemp("ann") / "churn.gbdtlr"
    gbdtlr.train(churn_log(6000, 0), "stayed", positive="no", time="time", trees=8, threads=1).save(path)
    return gbdtlr.load(path)


@pytest.fixture(scope="module")
def log():
    return churn_log(6000, 1)


@pytest.fixture(scope="module")
def report(churn, log):
    return churn.report(log, by=["customer_id:3", "source", "page"])


def within(numbers, text):
    low, high = ([float(end) for end in re.findall(r"[\d.]+", text)] * 2)[:2]
    if " to under " in text:
        return (numbers >= low) & (numbers < high)
    return numbers < low if text.startswith("under") else numbers >= low


def select(log, column, text):
    if column == "fee":
        return within(log.fee, text)
    if column == "joined":
        return within((log.time - log.joined).dt.total_seconds() / DAY, text)
    names = [name.strip('"') for name in re.split(", | or ", text.removeprefix("not "))]
    return log[column].map(abridged).isin(names) != text.startswith("not ")


def test_each_level_has_its_own_rows_and_rate(report, log):
    found = {effect.column: effect for effect in report.effects}
    for column in ("fee", "plan", "autopay", "page", "joined"):
        assert sum(level.rows for level in found[column].levels) == len(log)
        for level in found[column].levels:
            rows = log[select(log, column, level.value)]
            assert (level.rows, level.actual) == (len(rows), pytest.approx((rows.stayed == "no").mean()))
    assert re.match(r"The odds (mostly )?rise with fee", sentence(found["fee"], True))
    assert re.match(r"The odds (mostly )?fall with joined.*days", sentence(found["joined"], True))
    assert re.search("highest where plan is basic.*lowest where it is family", sentence(found["plan"], True))
    assert not any("." in level.value for level in found["fee"].levels)


def test_rules_hold_on_fresh_rows(report):
    fresh, rules = churn_log(100_000, 2), report.rules
    assert len(rules.held) > 3 and rules.chosen_on + rules.checked_on == 6000
    for rule in rules.held:
        rows = np.all([select(fresh, *text.split(" is ", 1)) for text in rule.conditions], axis=0)
        low, high = rule.actual_interval
        assert rule.share == pytest.approx(rows.mean(), abs=0.02)
        assert rule.actual == pytest.approx((fresh.stayed[rows] == "no").mean(), abs=high - low)
        assert not low <= rules.overall <= high
    (safe,) = (rule for rule in rules.held if set(rule.conditions) == {"plan is family", "autopay is yes"})
    assert safe.actual < rules.overall / 3


def test_the_rows_that_check_a_rule_have_no_say_in_it(churn, log, report):
    """With the labels shuffled the same rules are chosen, and they fail."""
    with mock.patch.object(subgroups, "_Search", wraps=subgroups._Search) as search:
        found = churn.report(log.assign(stayed=np.random.default_rng(0).permutation(log.stayed))).rules
    assert search.call_args.args[3].sum() == found.chosen_on == 2000
    assert found.failed + len(found.held) == report.rules.failed + len(report.rules.held)
    assert len(found.held) <= 1


def test_the_page_names_its_outcome_and_model_but_no_person(report):
    page = html.unescape(report.html())
    assert "model of stayed = no</title>" in page and "odds of stayed = no" in page
    assert "<q>churn.gbdtlr</q>" in page and "called stayed\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}yes" in page
    assert "mail.example" not in page and not re.search(r"K7\d{3}", page) and "(hidden 3)" in page
    assert "ann@mail.example" in json.dumps(report.as_dict()["by"])
    (people,) = (effect for effect in report.effects if effect.column == "customer_id")
    assert people.kind == "history" and people.levels[-1].actual > 2 * people.levels[0].actual


def test_rows_held_back_are_not_placed_by_their_own_labels(tmp_path):
    """Each id has about three rows and means nothing, so its history can tell only of the row itself."""
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {"user": [f"u{at}" for at in random.integers(2000, size=6000)], "x": random.random(6000)}
    )
    log = log.assign(click=1 * (random.random(6000) < log.x))
    with (
        mock.patch("gbdtlr.report.effects._IMPORTANT", 0),
        mock.patch("gbdtlr.report.report.Report.save", autospec=True) as save,
    ):
        gbdtlr.train(
            log, "click", negatives_kept=0.5, keep="user", trees=3, threads=1, report=tmp_path / "a.html"
        )
    (users,) = (effect for effect in save.call_args.args[0].effects if effect.column == "user")
    assert [level.actual for level in users.levels if level.rows > 80] == pytest.approx(
        [1 / 3] * sum(level.rows > 80 for level in users.levels), abs=0.12
    )


@pytest.mark.parametrize(
    ("personal", "names"),
    [
        (
            True,
            "user userID user_id uid customer.name e-mail device_ip device_id phone_number session_key name",
        ),
        (
            False,
            "device device_type user_agent n_users spend_per_customer is_member site_id app_name zip_code",
        ),
    ],
)
def test_columns_of_people_are_known_by_name(churn, personal, names):
    assert [name for name in names.split() if is_personal(churn._fitted, name) != personal] == []


def test_addresses_are_masked_and_figures_are_not():
    private = ["a.b+c@mail.example", "x%40y.example", "10.0.0.12", "2001:db8::8a2e:370", "+44 20 7946 0958"]
    assert {masked(f"at {text}.") for text in private} == {"at (hidden)."}
    public = "2024-01-31 12:00:00, +1,234,567, +0.12345678, Chrome/120.0.0.0, 1.2.3"
    assert masked(public) == public


def test_long_values_stay_apart(report, churn):
    shown = {part.value for part in report.findings.by["page"].slices}
    assert len(shown) == 3 and all("…" in value and len(value) < 80 for value in shown)
    assert shown == {
        level.value for effect in report.effects if effect.column == "page" for level in effect.levels
    }


def test_amounts_are_written_out(later, days):
    days, later = (log.assign(amount=log.amount * 1e7) for log in (days, later))
    model = gbdtlr.train(days[["amount", "price", "slot"]], "amount", task="regression", trees=3, threads=1)
    for text in (model.report(later, by="slot").html(), model.explain(later), model.explain(later, row=0)):
        assert not re.search(r"\de[-+]\d|>1e\d", str(text))
    assert f"{model.evaluate(later)['rmse']:,.0f}" in model.report(later).html()


@pytest.fixture(scope="module")
def shops():
    """A day means little but with its shop."""
    random = np.random.default_rng(0)
    log = pd.DataFrame({"day": random.integers(1, 61, 20_000), "shop": random.choice(list("abcdef"), 20_000)})
    shop = log.shop.map(ord)
    odds = 1.5 * np.sin(log.day / 8 + shop) + random.normal(size=(61, 200))[log.day, shop]
    log = log.assign(y=odds > random.logistic(size=20_000))
    return gbdtlr.train(log, "y", trees=2, threads=1), log


def test_a_column_that_acts_through_a_cross_is_shown_with_its_partner(shops):
    model, log = shops
    (day,) = (effect for effect in model.report(log).effects if effect.column == "day")
    assert re.match("Its effect depends on shop: it raises .*, and lowers", sentence(day, True))
    for level in day.pairs:
        low, high, shop = re.fullmatch(r"day is (\d+) to (\d+) and shop is (.)", level.value).groups()
        rows = log[log.day.between(int(low), int(high)) & (log.shop == shop)]
        assert (level.rows, level.actual) == (len(rows), pytest.approx(rows.y.mean()))
        assert (level.effect > 0) == (level.actual > log.y.mean())


def test_plain_columns_are_spoken_of_plainly():
    random = np.random.default_rng(0)
    log = pd.DataFrame({"slots": random.integers(1, 9, 3000), "member": random.random(3000) < 0.5})
    log = log.assign(
        y=random.random(3000) < 0.05 + 0.4 * (log.slots < 3) + 0.01 * (8 - log.slots) * log.member
    )
    with mock.patch("gbdtlr.report.effects._IMPORTANT", 0):
        report = gbdtlr.train(log, "y", trees=3, threads=1).report(log)
    assert {level.value.lower() for level in report.effects[1].levels} == {"true", "false"}
    texts = {text for rule in report.rules.held for text in rule.conditions}
    assert "slots is under 3" in texts and not any(re.search(r"\d to \d|any", text) for text in texts)


def test_integers_that_act_as_codes_are_not_cut_into_ranges():
    random = np.random.default_rng(0)
    log = pd.DataFrame({"c7": random.integers(80, size=8000), "age": random.integers(80, size=8000)})
    log = log.assign(y=random.normal(size=80)[log.c7] + log.age / 30 - 2 > random.logistic(size=8000))
    found = gbdtlr.train(log[:6000], "y", trees=2, threads=1).report(log[6000:]).effects
    assert {effect.column: effect.kind for effect in found} == {"c7": "history", "age": "ranges"}


def test_a_page_hides_the_rare_values_of_any_column(churn, log):
    page = churn.report(log[:300].assign(ref=[f"Z{at:04d}" for at in range(300)]), by="ref:2").html()
    assert "(hidden 2)" in page and "Z000" not in page


def test_crosses_of_the_same_columns_have_names_of_their_own(shops):
    names = [cross.name for cross in shops[0].explain().crosses]
    assert names and len(set(names)) == len(names) and set(names) <= {"day x shop", "day (ranges) x shop"}


def test_a_position_and_a_monotone_column_get_their_own_effects(log):
    """An age makes the time an input, so the inputs and the schema's columns are numbered differently."""
    slot = np.random.default_rng(0).integers(1, 6, len(log))
    log = log.assign(slot=slot, stayed=log.stayed.mask(slot > 3, "yes").mask(log.index % 9 == 0, "no"))
    options = {"time": "time", "position": "slot", "monotone": {"fee": "up"}, "trees": 3, "threads": 1}
    model = gbdtlr.train(log[:4500], "stayed", positive="no", **options)
    report = model.report(log[4500:])
    found = {effect.column: [level.effect for level in effect.levels] for effect in report.effects}
    assert found["fee"][0] < -0.1 and found["fee"][-1] > 0.1 and found["slot"][0] > 0 > found["slot"][-1]
    assert "where slot is" in report.html() or "with slot" in report.html()
