"""Synthetic logs in the shape of Avazu's, with known click probabilities.

A row is a user who meets an ad on a publisher (a site or an app). Its true log-odds add up:

- main effects of the publisher, its category, the campaign, the creative, the device and the user;
- a publisher-by-campaign effect, part low-rank (tastes) and part peculiar to the pair;
- a slow wander of each publisher and campaign, the fatigue of an ageing campaign, and the hour of day.

Every trait is a hash of an entity's number, so no table grows with the log and any day can be made alone.
"""

import datetime
import os
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray
from scipy.special import expit, ndtri

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

COLUMNS = (
    *("id", "click", "hour", "C1", "banner_pos", "site_id", "site_domain", "site_category"),
    *("app_id", "app_domain", "app_category", "device_id", "device_ip", "device_model"),
    *("device_type", "device_conn_type", "C14", "C15", "C16", "C17", "C18", "C19", "C20", "C21"),
)
_START = datetime.date(2014, 10, 21)
_BATCH_ROWS = 1 << 15
_PUBLISHERS, _MODELS, _TASTES = 12_000, 8_000, 3
_SLOTS, _CREATIVES = 200, 8  # campaigns that run at one time, and ads in each
_USERS_PER_ROW = 0.47  # a log then shows about one address for every three rows
_SIZES = np.array([(320, 50)] * 28 + [(300, 250)] * 2 + [(300, 50), (216, 36)])
_NORMAL = ndtri((np.arange(4096) + 0.5) / 4096)
_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def _zipf(uniform: Floats, count: int, flat: float = 1.0) -> Ints:
    """Ranks below `count`, with chances proportional to 1 / (rank + flat)."""
    return (flat * np.exp(uniform * np.log1p(count / flat)) - flat).astype(np.int64)


def _hex(bits: NDArray[np.uint64]) -> pa.Array:
    digits = _HEX_PAIRS.take(bits.astype(np.uint32).view(np.uint8))
    offsets = np.arange(0, 8 * len(bits) + 1, 8, dtype=np.int32)
    return pa.StringArray.from_buffers(len(bits), pa.py_buffer(offsets), pa.py_buffer(digits))


class _World:
    """The publishers, campaigns and users of one seed."""

    def __init__(self, seed: int, population: int) -> None:
        self.seed = seed
        self.users = max(1, round(population * _USERS_PER_ROW))
        each = np.arange(_PUBLISHERS)
        self.is_app = self.uniform("app", each) < 0.36
        own_domain = (self.uniform("own domain", each) < 0.7) & ~self.is_app
        domain = np.where(own_domain, 1000 + each, _zipf(self.uniform("network", each), 300))
        category = _zipf(self.uniform("category", 2 * domain + self.is_app), 26, 0.3)
        # As in Avazu, one placeholder fills the site columns of an app's rows, and the reverse.
        self.publisher_ids = {
            f"{kind}_{part}": self.bits(kind + part, np.where(own, number, -1))
            for kind, own in (("site", ~self.is_app), ("app", self.is_app))
            for part, number in (("id", each), ("domain", domain), ("category", category))
        }
        self.position = (self.uniform("position", each) < 0.27).astype(np.int64)
        self.publisher_effect = (
            0.5 * self.normal("publisher", each)
            + 0.25 * self.normal("domain", domain)
            + 0.25 * self.normal("genre", 2 * category + self.is_app)
            - 0.35 * self.is_app
        )
        self.tastes = [self.normal(f"taste {k}", each) for k in range(_TASTES)]
        models = np.arange(_MODELS)
        self.device_type = np.array([1] * 36 + [0, 0, 4, 5])[self.choice("type", models, 40)]
        self.model_effect = 0.15 * self.normal("model", models) + 0.2 * (self.device_type == 0)

    def bits(self, trait: str, entity: Ints) -> NDArray[np.uint64]:
        """64 random bits for each entity, by the SplitMix64 mixer. Distinct entities never collide."""
        salt = zlib.crc32(f"{self.seed} {trait}".encode()) << 32
        mixed = (entity.view(np.uint64) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            mixed ^= mixed >> np.uint64(shift)
            mixed *= np.uint64(factor)
        return mixed ^ (mixed >> np.uint64(31))

    def uniform(self, trait: str, entity: Ints) -> Floats:
        return (self.bits(trait, entity) >> np.uint64(11)).view(np.int64).astype(np.float64) * 2.0**-53

    def choice(self, trait: str, entity: Ints, count: int) -> Ints:
        return (self.uniform(trait, entity) * count).astype(np.int64)

    def normal(self, trait: str, entity: Ints) -> Floats:
        return _NORMAL.take((self.bits(trait, entity) >> np.uint64(52)).view(np.int64))

    def wander(self, trait: str, entity: Ints, day: Ints) -> Floats:
        """A smooth path of unit variance: new levels every four days, blended in between."""
        knot, turn = entity * 100_000 + day // 4, np.arange(4) * np.pi / 8
        before, after = self.normal(trait, knot), self.normal(trait, knot + 1)
        return np.cos(turn)[day & 3] * before + np.sin(turn)[day & 3] * after

    def ads(self, days: Ints) -> dict[str, Any]:
        """Traits of the ads that run on those days, flat in the order day, slot, creative."""
        day, slot, creative = (
            axis.ravel() for axis in np.meshgrid(days, range(_SLOTS), range(_CREATIVES), indexing="ij")
        )
        life = 5 + self.choice("life", slot, 30)
        generation, age = np.divmod(day + self.choice("phase", slot, 1000) % life, life)
        campaign = generation * _SLOTS + slot
        ad = campaign * _CREATIVES + creative
        advertiser = _zipf(self.uniform("advertiser", campaign), 60, 3)
        width, height = _SIZES[self.choice("size", campaign, len(_SIZES))].T
        return {
            "C14": 4000 + ad,
            "C15": width,
            "C16": height,
            "C17": 500 + campaign,
            "C18": self.choice("C18", advertiser, 4),
            "C19": 35 + 4 * _zipf(self.uniform("C19", campaign), 66),
            "C21": 13 + 4 * advertiser,
            "effect": 0.25 * self.normal("advertiser effect", advertiser)
            + 0.3 * self.normal("campaign", campaign)
            + 0.12 * self.normal("creative", ad)
            + 0.15 * self.wander("campaign drift", campaign, day)
            + 0.6 * (height == 250)
            - 0.01 * age,
            **{f"appeal {k}": self.normal(f"appeal {k}", advertiser) for k in range(_TASTES)},
        }

    def draw(self, hour: Ints, rng: np.random.Generator) -> tuple[dict[str, Any], Floats]:
        """Impressions at the given sorted hours since the start: their columns and uncentred log-odds."""
        coin, luck = rng.random((4, len(hour))), rng.random((5, len(hour)))
        day = hour // 24
        user = (self.users * luck[0] * luck[0] * luck[0]).astype(np.int64)  # Zipf with exponent 2/3
        # Users return to a favourite publisher, and several devices share some addresses.
        publisher = _zipf(np.where(coin[0] < 0.6, self.uniform("favourite", user), luck[1]), _PUBLISHERS, 0.7)
        device = 4 * user + np.where(coin[1] < 0.85, 0, (4 * luck[2]).astype(np.int64))
        model = _zipf(self.uniform("handset", device), _MODELS, 4)
        is_app, device_type = self.is_app[publisher], self.device_type[model]
        connection = np.where(is_app & (coin[2] < 0.35), 2 + (coin[2] < 0.07), 0)
        # Campaigns target publishers, so each publisher has its own order of popularity among them.
        rank = _zipf(luck[3], _SLOTS, 2)
        slot = (rank + (coin[3] < 0.6) * self.choice("targeting", publisher, _SLOTS)) % _SLOTS
        ad = ((day - day[0]) * _SLOTS + slot) * _CREATIVES + _zipf(luck[4], _CREATIVES)
        ads = {name: trait[ad] for name, trait in self.ads(np.arange(day[0], day[-1] + 1)).items()}
        pair = ads["C17"] * _PUBLISHERS + publisher
        margin = (
            self.publisher_effect[publisher]
            + ads["effect"]
            + self.model_effect[model]
            + 0.35 * self.normal("user", user)
            + 0.3 * self.normal("pair", pair)
            + 0.15 * sum(taste[publisher] * ads[f"appeal {k}"] for k, taste in enumerate(self.tastes))
            + 0.15 * self.wander("publisher drift", publisher, day)
            + (0.08 * np.cos(np.arange(24) * np.pi / 12))[hour % 24]
            + 0.1 * self.position[publisher]
            - 0.2 * (connection > 0)
        )
        deal = self.choice("deal", pair, 340)
        return {
            **ads,
            **{name: _hex(ids[publisher]) for name, ids in self.publisher_ids.items()},
            "C1": np.array([1002, 1005, 0, 0, 1010, 1012])[device_type],
            "banner_pos": np.where(device_type == 5, 7, self.position[publisher]),
            "device_id": _hex(self.bits("device id", np.where(is_app & (device & 4 == 0), device, -1))),
            "device_ip": _hex(self.bits("address", user)),
            "device_model": _hex(self.bits("model id", model)),
            "device_type": device_type,
            "device_conn_type": connection,
            "C20": np.where(deal < 170, 100_000 + deal, -1),
        }, margin

    def intercept(self, rate: float) -> float:
        """The shift of the log-odds that gives this click rate over the first ten days."""
        _, margin = self.draw(np.arange(48_000) // 200, np.random.default_rng(self.seed))
        shift = 0.0
        for _ in range(20):
            mean = expit(margin + shift).mean()
            shift += np.log(rate / (1 - rate) * (1 - mean) / mean)
        return shift


def synthetic_log(
    rows: int,
    *,
    days: int = 10,
    first_day: int = 0,
    seed: int = 0,
    rate: float = 0.17,
    population: int | None = None,
) -> Iterator[tuple[pa.RecordBatch, Floats]]:
    """Stream batches in time order, each with its rows' true click probabilities.

    `population` is the log size that sets the number of users (`rows` by default). The same seed and
    population give the same world, so `first_day=10, days=1` is the day after a default log.
    """
    world = _World(seed, population or rows)
    intercept = world.intercept(rate)
    rng = np.random.default_rng([seed, first_day, days])
    traffic = np.cumsum(1 - 0.5 * np.cos(np.arange(24 * days) * np.pi / 12))
    dates = (_START + datetime.timedelta(first_day + day) for day in range(days))
    stamps = np.array([int(f"{date:%y%m%d}{hour:02}") for date in dates for hour in range(24)])
    for start in range(0, rows, _BATCH_ROWS):
        row = np.arange(start, min(start + _BATCH_ROWS, rows))
        hour = np.searchsorted(traffic, (row + 0.5) / rows * traffic[-1])
        columns, margin = world.draw(hour + 24 * first_day, rng)
        chance = expit(margin + intercept)
        columns["id"] = world.bits("row", row + (first_day << 40))
        columns["click"] = (rng.random(len(row)) < chance).astype(np.int8)
        columns["hour"] = stamps[hour]
        yield pa.record_batch([columns[name] for name in COLUMNS], names=COLUMNS), chance


def write_synthetic(path: str | os.PathLike[str], rows: int, **options: Any) -> None:
    """Write `synthetic_log(rows, **options)` as an unquoted CSV, compressed if the extension says so."""
    style = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none", batch_size=4096)
    with pa.output_stream(os.fspath(path)) as sink:
        sink.write(",".join(COLUMNS).encode() + b"\n")
        for batch, _ in synthetic_log(rows, **options):
            pyarrow.csv.write_csv(batch, sink, style)
