"""The demo's synthetic log: a shop shows products to its visitors, who click some of them.

A row's true log odds are the sum of the effects in `_log_odds`, each of a kind that real logs have.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.special import expit

from gbdtlr.runtime.arrays import Doubles, Flags, Ints

_COLUMNS = [
    *("id", "click", "time", "user_id", "device", "usual_spend", "basket"),
    *("product", "category", "tags", "price", "discount", "rating", "reviews", "slot"),
]
HEADER = f"{','.join(_COLUMNS)}\n".encode()
DAYS = 10  # of training; the next one tests
_START = np.datetime64("2025-03-03", "s")
_HOUR, _DAY = 3600, 86_400
_DEVICES = ["phone", "desktop", "tablet"]
_TYPICAL_PRICES = {"books": 14, "toys": 22, "beauty": 18, "clothes": 35, "kitchen": 45, "audio": 80}
_TAG_EFFECTS = {"free-shipping": 0.4, "bestseller": 0.3, "gift": 0.1, "eco": 0, "refurbished": -0.6}
_ROWS_PER_USER, _ROWS_PER_PRODUCT = 200, 600  # enough clicks each for tastes to show
_BASE = -1.7  # log odds, with which about a tenth of the rows are clicked
_SLOTS = 5  # products that a visit is shown, one after another
_TASTES = 2  # hidden traits, in which users' likings and products' styles are measured


class _Shop(NamedTuple):
    """What stays the same from day to day. The log shows only some of it."""

    # [users]
    device: Ints
    spend: Doubles
    keenness: Doubles
    taste: Doubles  # [users, tastes]
    # [products]
    category: Ints
    tags: Flags  # [products, tags]
    price: Doubles
    rating: Doubles
    reviews: Doubles
    appeal: Doubles
    style: Doubles  # [products, tastes]
    craze: Doubles  # the second at which it is suddenly in demand, for most products after the log ends

    @classmethod
    def of(cls, rows: int) -> "_Shop":
        random = np.random.default_rng(0)
        users, products = rows // _ROWS_PER_USER + 30, rows // _ROWS_PER_PRODUCT + 30
        category = random.integers(len(_TYPICAL_PRICES), size=products)
        return cls(
            device=random.choice(len(_DEVICES), users, p=[0.6, 0.3, 0.1]),
            spend=random.lognormal(np.log(50), 0.7, users).round(),
            keenness=random.normal(0, 0.35, users) - 3 * (random.random(users) < 0.15),  # some hardly click
            taste=random.normal(size=(users, _TASTES)),
            category=category,
            tags=random.random((products, len(_TAG_EFFECTS))) < 0.25,
            price=np.array([*_TYPICAL_PRICES.values()])[category] * random.lognormal(0, 0.6, products),
            rating=(5 - random.gamma(3, 0.3, products)).clip(1).round(1),
            reviews=np.ceil(random.lognormal(3.5, 1.6, products)),
            appeal=random.normal(0, 0.25, products),
            style=random.normal(size=(products, _TASTES)),
            craze=random.uniform(0, 3 * DAYS * _DAY, products),
        )


class _Shown(NamedTuple):
    """One day's impressions, in time order."""

    second: Ints  # since the log began
    user: Ints
    mood: Doubles  # of the visit
    basket: Doubles  # the value of what the visitor has already chosen; half of them have nothing
    product: Ints
    discount: Ints  # in percent
    price: Doubles  # after the discount
    slot: Ints

    @classmethod
    def of(cls, shop: _Shop, day: int, rows: int, random: np.random.Generator) -> "_Shown":
        visit, slot = np.divmod(np.arange(rows), _SLOTS)
        visits, products = visit[-1] + 1, len(shop.price)
        arrival = random.triangular(0, 20 * _HOUR, _DAY - 60 * _SLOTS, visits)  # evenings are busiest
        second = (day * _DAY + arrival[visit] + 60 * (slot + random.random(rows))).astype(np.int64)
        user = _skewed(len(shop.spend), visits, random)[visit]
        product = _skewed(products, rows, random)
        discount = random.choice([0, 10, 20, 30, 50], products, p=[0.5, 0.2, 0.14, 0.1, 0.06])[product]
        price = (shop.price[product] * (1 - discount / 100)).round(2)
        basket = (shop.spend[user] * random.uniform(-1, 1.2, visits).clip(0)[visit]).round(2)
        mood = random.normal(0, 0.3, visits)[visit]
        columns = second, user, mood, basket, product, discount, price, slot + 1
        order = np.argsort(second, kind="stable")
        return cls._make(column[order] for column in columns)


def _skewed(count: int, size: int, random: np.random.Generator) -> Ints:
    """Numbers below `count`, of which the lowest quarter get half of the draws."""
    return (count * random.random(size) ** 2).astype(np.int64)


def _log_odds(shop: _Shop, shown: _Shown) -> Doubles:
    user, product = shown.user, shown.product
    dearness = np.log((shown.basket + shown.price) / shop.spend[user])
    stars = (shop.rating[product] - 4) * np.tanh(shop.reviews[product] / 40)
    evening = shown.second % _DAY >= 18 * _HOUR
    craze_hours = (shown.second - shop.craze[product]) / _HOUR
    effects = {
        "who and what": shop.keenness[user] + shop.appeal[product],
        "the first slots are seen most": -0.4 * np.log(shown.slot),
        "tags": shop.tags[product] @ np.array([*_TAG_EFFECTS.values()]),
        "going over the usual spend puts a user off": -2 * expit(6 * dearness - 1),
        "a rating counts once it has enough reviews": 0.7 * stars,
        "a discount tempts only within that reach": 0.025 * shown.discount * (dearness < 0.2),
        "phones are browsed in the evening": 0.4 * evening * (shop.device[user] == 0),
        "tastes": 0.6 * (shop.taste[user] * shop.style[product]).sum(axis=1),
        "bursts": shown.mood + 1.5 * (craze_hours > 0) * 0.5 ** (np.abs(craze_hours) / 6),
    }
    return _BASE + np.sum([*effects.values()], axis=0)


def _table(shop: _Shop, shown: _Shown, first_id: int, clicked: Flags) -> pa.Table:
    def spelt(words: Iterable[str], which: Ints) -> pa.Array:
        return pa.array(list(words)).take(which)

    user, product, tags = shown.user, shown.product, np.array([*_TAG_EFFECTS])
    columns = [
        first_id + np.arange(len(user)),
        clicked.astype(np.int8),
        _START + shown.second,
        spelt((f"u{at}" for at in range(len(shop.spend))), user),
        spelt(_DEVICES, shop.device[user]),
        shop.spend[user],
        shown.basket,
        spelt((f"p{at}" for at in range(len(shop.price))), product),
        spelt(_TYPICAL_PRICES, shop.category[product]),
        spelt(("|".join(tags[own]) for own in shop.tags), product),
        shown.price,
        shown.discount,
        shop.rating[product],
        shop.reviews[product],
        shown.slot,
    ]
    return pa.table(columns, _COLUMNS)


def write_demo(path: str | os.PathLike[str], rows: int, days: Iterable[int]) -> None:
    """Write some days, counted from 0, of a shop that shows about `rows` impressions in `DAYS` days."""
    shop, daily = _Shop.of(rows), rows // DAYS
    style = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with pa.output_stream(os.fspath(path)) as sink:
        sink.write(HEADER)
        for day in days:
            random = np.random.default_rng([1, day])
            shown = _Shown.of(shop, day, daily, random)
            clicked = random.random(daily) < expit(_log_odds(shop, shown))
            pyarrow.csv.write_csv(_table(shop, shown, day * daily + 1, clicked), sink, style)
