"""Lists, text, vectors and records through both endpoints."""

import numpy as np
import pytest
import tritonclient.http as triton


@pytest.fixture(scope="module")
def shop_server(serving, shop_model, tmp_path_factory):
    shop_model.save(path := tmp_path_factory.mktemp("shop") / "ctr.gbdtlr")
    with serving(path) as running:
        yield running


@pytest.mark.parametrize("count", [2, 300])
def test_rows_may_be_flat_or_nested_and_share_a_context(shop_server, shop_model, shop, nest, count):
    rows = shop(count, 1).to_dict("records")
    for given in (rows, list(map(nest, rows))):
        assert (
            shop_server.ask("/predict", {"rows": given})[1]["probabilities"]
            == shop_model.predict(rows).tolist()
        )
    shared = {"user.seen": ["c1", "c2"], "query": rows[0]["query"]}
    own = [nest({name: value for name, value in row.items() if name not in shared}) for row in rows]
    found = shop_server.ask("/predict", {"rows": own, "context": nest(shared)})[1]["probabilities"]
    assert found == shop_model.predict([row | shared for row in rows]).tolist()


@pytest.mark.parametrize("binary", [False, True])
def test_a_tensor_of_two_dimensions_is_a_list_or_vector(shop_server, shop_model, shop, binary):
    frame, inputs = shop(5, 1), []
    arrays = {name: frame[name].map(str).to_numpy(object) for name in ("user.id", "ad.shelf", "ad.title")}
    arrays["user.seen"] = frame["user.seen"].map("|".join).to_numpy(object)
    arrays["ad.tags"] = np.array([[*tags, *[""] * 7][:7] for tags in frame["ad.tags"]], object)
    for name, array in (
        arrays | {name: np.array(list(frame[name])) for name in ("query", "ad.vector")}
    ).items():
        inputs.append(
            triton.InferInput(name, list(array.shape), "BYTES" if array.dtype == object else "FP64")
        )
        inputs[-1].set_data_from_numpy(array, binary_data=binary)
    with triton.InferenceServerClient(f"127.0.0.1:{shop_server.port}") as client:
        assert {"name": "query", "datatype": "FP64", "shape": [-1, 12]} in client.get_model_metadata("ctr")[
            "inputs"
        ]
        np.testing.assert_array_equal(
            client.infer("ctr", inputs).as_numpy("probabilities"), shop_model.predict(frame)
        )


def test_a_body_that_is_nested_too_deeply_is_refused(shop_server):
    status, answer = shop_server.ask("/predict", '{"rows": [' + '{"a":' * 40 + "1" + "}" * 40 + "]}")
    assert status == 400 and "limit of 16 levels" in answer["error"]


def test_a_list_in_a_plain_column_is_named(shop_server, shop):
    rows = shop(2).to_dict("records")
    status, answer = shop_server.ask("/predict", {"rows": [rows[0], rows[1] | {"ad.shelf": ["c1"]}]})
    assert status == 400 and "rows[1]: Column 'ad.shelf' holds a list" in answer["error"]
