import pyarrow as pa
import pytest

from gbdtlr.columns.kinds import Evidence
from gbdtlr.columns.spellings import lost_digits
from gbdtlr.logs.chunks import Batch, Origin

WHOLE = [str(7 * at % 300) for at in range(200)]
AMOUNTS = [f"{whole}.25" for whole in WHOLE]


def role(values):
    return (
        Evidence.of(Batch.of([pa.array(values)], ["x"], Origin(len(values), str)), "x", None).codec("x").role
    )


def test_numbers():
    assert role(WHOLE) == role([1.0, None, 2.0]) == role([True, False]) == "number and category"
    assert role(AMOUNTS) == role([*AMOUNTS, "NA", "", "inf", "1e5"]) == "number"


@pytest.mark.parametrize(
    "values",
    [
        [f"{at * 2654435761 % 2**32:08x}" for at in range(200)],
        [f"{at:02x}" for at in range(256)],
        [*WHOLE, "007"],
        [2**63 - 1 - at for at in range(50)],
        ["3G", "4G", "5G"] * 50,
        ["18-24", "25-34", "65+"] * 50,
        ["320x50", "300x250"] * 50,
        ["4.4", "5.0", "4.4.2", "5.1.1"] * 50,
        ["1", "2", "3", "other"] * 50,
        [f"10.0.{whole}.1" for whole in WHOLE],
        [f"v{amount}" for amount in AMOUNTS],
        [f"{whole}{'abc'[int(whole) % 3]}" for whole in WHOLE],
        pa.array([1, 2, 1]).dictionary_encode(),
    ],
    ids=lambda values: str(values[-1]),
)
def test_categories(values):
    assert role(values) == "category"


def test_three_digit_ids_are_a_list_and_not_thousands():
    assert role([f"101,202,{100 + int(whole)}" for whole in WHOLE]) == "list and category"


@pytest.mark.parametrize("plain", [WHOLE, AMOUNTS], ids=["whole", "amounts"])
@pytest.mark.parametrize("every", [1, 4, 200])
@pytest.mark.parametrize(
    "dress",
    [
        "${}",
        "-R$ {}",
        "{}\u00a0€",
        "USD {}",
        "{}%",
        "({})",
        "{}-",
        "\u2212{}",
        "１{}",
        "#DIV/0!",
        "{} kg",
        "{}ms",
    ],
)
def test_dressed_numbers_never_make_a_category(plain, every, dress):
    assert "number" in role([text if at % every else dress.format(text) for at, text in enumerate(plain)])


def test_a_common_word_among_amounts_does_not_make_a_category():
    assert role(AMOUNTS + ["unknown"] * 100) == role([*AMOUNTS, *["1,234.5", "2,345.5"] * 500]) == "number"


def test_lost_digits():
    assert lost_digits(pa.array(["6.23613E+18", "1.2E+19", "17"]), "x")
    assert lost_digits(pa.array([6.23613e18, 1.2e19]), "x")
    assert not any(lost_digits(pa.array(values), "x") for values in (["12345e67"], [2**63 - 1], [1.5]))
