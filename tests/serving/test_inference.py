import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def tensor(name, values, binary):
    made = triton.InferInput(name, values.shape, np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values, binary_data=binary)


def test_health_and_metadata(client, model, server):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("ctr", server.version())
    assert not client.is_model_ready("ctr", "0")
    assert not client.is_model_ready("other")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [
        given["name"] for given in client.get_model_metadata("ctr")["inputs"]
    ] == model._fitted.schema.inputs
    with pytest.raises(InferenceServerException, match="only model here is 'ctr'"):
        client.get_model_metadata("other")


@pytest.mark.parametrize("binary", [True, False])
def test_a_real_client_gets_the_same_scores(client, model, rows, binary):
    kinds = {"C1": np.int32, "C14": np.uint64, "C15": np.float32, "C16": np.float64, "hour": np.int64}
    columns = {
        name: np.array([row[name] for row in rows]).astype(kinds.get(name, object))
        for name in model._fitted.schema.inputs
    }
    columns["C17"] = columns["C17"].reshape(-1, 1)
    columns["site_id"] = columns["site_id"][:1]
    inputs = [tensor(name, values, binary) for name, values in columns.items()]
    outputs = [triton.InferRequestedOutput("probabilities", binary_data=binary)]
    result = client.infer("ctr", inputs, outputs=outputs, request_id="42")
    expected = [model.predict_one(row | {"site_id": rows[0]["site_id"]}) for row in rows]
    assert result.as_numpy("probabilities").tolist() == expected
    assert result.get_response()["id"] == "42"
    assert ("data" not in result.get_output("probabilities")) == binary
    assert client.infer("ctr", inputs).as_numpy("probabilities").tolist() == expected


def given(**changes):
    return {"name": "C1", "shape": [2], "datatype": "INT32", "data": [1, 2]} | changes


@pytest.mark.parametrize(
    ("inputs", "tail", "status", "message"),
    [
        ([], b"", 400, "inputs"),
        ([given(data=[[1], [2]], shape=[2, 1])], b"", 400, "no column 'banner_pos'"),
        ([given(), given()], b"", 400, "'C1' is given twice"),
        ([given(), given(name="C14", shape=[3], data=[1, 2, 3])], b"", 400, "'C14' holds 3 rows"),
        ([given(shape=[1, 2, 1])], b"", 400, "'C1' must have the shape"),
        ([given(shape=[3])], b"", 400, "'C1' has data that does not fit"),
        ([given(shape=[10**9])], b"", 413, "'C1' holds 1,000,000,000 rows"),
        ([given(datatype="TEXT")], b"", 400, "unknown datatype"),
        ([given(data=[[[1]], [[2]]])], b"", 400, "inputs[0].data[0]"),
        ([given(parameters={"binary_data_size": 8})], bytes(7), 400, "does not fit"),
        ([given(parameters={"binary_data_size": 2**62})], bytes(8), 400, "does not fit"),
        ([given(datatype="BYTES", parameters={"binary_data_size": 8})], b"\xff" * 8, 400, "does not fit"),
    ],
)
def test_a_bad_tensor_is_refused_by_name(server, inputs, tail, status, message):
    text = json.dumps({"inputs": inputs}).encode()
    headers = {"Inference-Header-Content-Length": len(text)}
    found, answer = server.ask("/v2/models/ctr/infer", text + tail, headers)
    assert found == status
    assert message in answer["error"]
