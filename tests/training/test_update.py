import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import gbdtlr
from gbdtlr.cli import app
from gbdtlr.logs.synthetic import synthetic_log

ROLES = {"label": "click", "time": "hour", "id": "id"}


@pytest.fixture(scope="module")
def days():
    log = pa.Table.from_batches([batch for batch, _ in synthetic_log(100_000)]).to_pandas()
    return [day for _, day in log.groupby(log.hour.astype(int) // 100)]


@pytest.fixture(scope="module")
def old(days):
    return gbdtlr.train(pd.concat(days[:5]), **ROLES)


def test_daily_updates_recover_most_of_what_retraining_gains(days, old):
    before, model = old.predict(days[9]), old
    for day in days[5:9]:
        model = model.update(day)
    retrained = gbdtlr.train(pd.concat(days[:9]), **ROLES)
    stale, fresh, best = (each.evaluate(days[9])["ne"] for each in (old, model, retrained))
    assert stale - fresh > 0.7 * (stale - best) > 0
    assert model._fitted.head.forest is old._fitted.head.forest
    assert model._fitted.summary.rows == retrained._fitted.summary.rows
    np.testing.assert_array_equal(old.predict(days[9]), before)


def test_new_ids_are_admitted_and_old_codes_stay(days, old, codes):
    new = old.update(days[5])
    assert not new.evaluate(days[5])["unseen"]
    known, now = (codes(model) for model in (old, new))
    assert known.items() < now.items()


def test_rows_are_scored_before_they_are_learned_from(days, old, tmp_path):
    old.save(tmp_path / "old")
    days[5].to_csv(tmp_path / "day.csv", index=False)
    command = ["update", *(str(tmp_path / name) for name in ("old", "day.csv")), "-o", str(tmp_path / "new")]
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert found["old"]["ne"] == pytest.approx(old.evaluate(days[5])["ne"])
    assert found["progressive"]["ne"] == pytest.approx(found["old"]["ne"], abs=0.015)
    assert gbdtlr.load(tmp_path / "new").evaluate(days[5])["ne"] < found["progressive"]["ne"] - 0.005
    assert "progressive" in CliRunner().invoke(app, command).stdout
    assert "also an input" in str(CliRunner().invoke(app, [*command[:-1], command[1]]).exception)


def test_a_weighted_model_needs_weights_to_update(click_table):
    model = gbdtlr.train(click_table() | {"w": [2] * 500}, "click", weight="w")
    with pytest.raises(gbdtlr.GbdtlrError, match="'w'"):
        model.update(click_table(seed=1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda days: days[2].sample(frac=1, random_state=0), "already learned"),
        (lambda days: pd.concat(days[4:6]), "already learned"),
        (lambda days: days[5].assign(click=0), "click rate is 0.000%"),
        (lambda days: days[5][(days[5].click == 1) | (np.arange(len(days[5])) % 3 == 0)], "click rate"),
        (lambda days: days[5].assign(site_category="x" + days[5].site_category), "'site_category'.* 100%"),
    ],
)
def test_a_repeated_or_broken_log_is_refused_unless_forced(days, old, make, message):
    with pytest.raises(gbdtlr.GbdtlrError, match=message):
        old.update(make(days))
    assert old.update(make(days), force=True)._fitted.summary.updates == 1


def test_the_same_small_update_is_refused_the_second_time(days, old):
    with pytest.raises(gbdtlr.GbdtlrError, match="already learned"):
        old.update(days[5][:20]).update(days[5][:20])


def test_honest_repeats_of_few_distinct_rows_are_accepted():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"a": rng.integers(9, size=6000), "b": rng.integers(9, size=6000)})
    log["click"] = rng.random(6000) < 0.1 + log.a / 20
    assert gbdtlr.train(log[:3000], "click").update(log[3000:])._fitted.summary.rows == 6000


@pytest.fixture(scope="module")
def shop(traffic):
    """A model of ten days, and a function that makes a later day."""

    def day(number):
        times = 1_700_000_000 + 86400 * number + np.arange(4000) // 4 * 80
        return traffic(4000, number).assign(when=times, request=[f"r{time}" for time in times])

    return gbdtlr.train(pd.concat(map(day, range(10))), "click", time="when"), day


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda day: day.assign(click=day.click.sample(frac=1, random_state=0).to_numpy()), "AUC.*'click'"),
        (lambda day: day.assign(click=1 - day.click), "click rate"),
        (lambda day: day.assign(price=day.price * 100), "'price'.*unit"),
        (lambda day: day.assign(position=day.position + 1), "'position'.*one higher"),
        (lambda day: day.assign(position=day.position - 1), "'position'.*one lower"),
        (lambda day: day.assign(site=None), "'site' is empty"),
        (lambda day: day.assign(ad=None), "'ad'"),
        (lambda day: day.assign(price=None), "'price' is empty"),
    ],
)
def test_a_bad_day_is_judged_against_what_the_model_is_used_to(shop, spoil, message):
    model, day = shop
    with pytest.raises(gbdtlr.GbdtlrError, match=f"{message}.*force=True"):
        model.update(spoil(day(10)))


def test_flipped_labels_are_refused_where_the_rate_hides_them(traffic):
    model, day = gbdtlr.train(traffic(10_000, base=0), "click"), traffic(3000, 1, base=0)
    with pytest.raises(gbdtlr.GbdtlrError, match="'click'"):
        model.update(day.assign(click=1 - day.click))


def test_clean_days_with_new_request_ids_are_accepted_and_refresh_the_figures(shop):
    model, day = shop
    for number in range(10, 16):
        expected, model = model.evaluate(day(number))["ne"], model.update(day(number))
        assert model.validation["ne"] == pytest.approx(expected, abs=0.01)
        assert model.validation["rows"] == 4000


def test_a_new_column_is_named(shop):
    with pytest.warns(gbdtlr.GbdtlrWarning, match="new columns.*'colour'"):
        shop[0].update(shop[1](10).assign(colour="red"))


def test_a_rate_may_swing_as_far_as_it_did_in_training(traffic):
    def day(number, base):
        return traffic(2000, number, base=base).assign(when=1_700_000_000 + 86400 * number)

    steady, stormy = (
        gbdtlr.train(
            pd.concat(day(at, -2 + 2 * swings * (at % 4 == 1)) for at in range(12)), "click", time="when"
        )
        for swings in (False, True)
    )
    assert stormy.update(day(12, -0.9)).validation
    with pytest.raises(gbdtlr.GbdtlrError, match="click rate"):
        steady.update(day(12, -0.9))


@pytest.mark.filterwarnings("ignore::gbdtlr.GbdtlrWarning")
def test_a_days_counts_are_not_taken_for_the_day_befores(traffic):
    days = [traffic(20_000, at, narrow=True).drop(columns="user") for at in range(2)]
    first, second = (day.groupby(list(day.columns), as_index=False).size() for day in days)
    model = gbdtlr.train(first, "click", weight="size").update(second)
    assert model.validation["rows"] == 20_000
    with pytest.raises(gbdtlr.GbdtlrError, match="already learned"):
        model.update(first)
