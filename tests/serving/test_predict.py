import csv
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openapi_spec_validator
import pytest

import gbdtlr
from gbdtlr.serving.served import MAX_BODY_BYTES, MAX_ROWS


def test_http_python_and_the_command_line_agree(server, model, rows, demo):
    status, answer = server.ask("/predict", {"rows": rows})
    assert status == 200
    assert answer == {"probabilities": [model.predict_one(row) for row in rows]}
    assert answer["probabilities"] == model.predict(demo / "next-day.csv")[: len(rows)].tolist()
    command = [sys.executable, "-m", "gbdtlr", "predict", demo / "demo.gbdtlr", demo / "next-day.csv"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    printed = [float(row["click"]) for row in csv.DictReader(lines)][: len(rows)]
    assert printed == pytest.approx(answer["probabilities"], rel=1e-6)


def test_candidates_share_a_context_and_are_ranked(server, model, rows):
    ads = [{"C14": int(row["C14"]), "C17": float(row["C17"]), "C20": None} for row in rows]
    _, answer = server.ask("/predict", {"rows": ads, "context": rows[0], "top_k": 5})
    scores = [model.predict_one(rows[0] | ad) for ad in ads]
    assert answer == {"probabilities": scores, "top_k": sorted(range(200), key=lambda at: -scores[at])[:5]}
    assert server.ask("/predict", {"rows": [], "top_k": 5}) == (200, {"probabilities": [], "top_k": []})


def test_a_regression_model_keeps_huge_ids_exact(serving, server, until, tmp_path):
    ids = [2**63 + 1, 2**63 + 2, 2**64 + 1, 2**64 + 2]
    which = np.arange(2000) % 4
    noise = np.random.default_rng(0).normal(size=2000)
    log = {"user": [str(ids[at]) for at in which], "amount": 10.0 * which + noise}
    gbdtlr.train(log, "amount", task="regression", categorical=["user"]).save(tmp_path / "amounts.gbdtlr")
    with serving(tmp_path / "amounts.gbdtlr") as amounts:
        _, answer = amounts.ask("/predict", {"rows": [{"user": user} for user in ids]})
        assert answer == {"predictions": pytest.approx([0, 10, 20, 30], abs=1)}
        amounts.model.write_bytes(server.model.read_bytes())
        until(lambda: "is for classification" in amounts.log)
        assert amounts.ask("/predict", {"rows": [{"user": user} for user in ids]})[1] == answer


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "not valid JSON"),
        (b'{"rows": [{"a": 1}', 400, "not valid JSON"),
        (b'{"rows": [{"a": "\xff"}]}', 400, "'a'"),
        (b"[]", 400, "Expected `object`"),
        ({}, 400, "rows"),
        ({"rows": [3]}, 400, "rows[0]"),
        ({"rows": [], "contxt": {}}, 400, "contxt"),
        ({"rows": [], "top_k": 0}, 400, "top_k"),
        ({"rows": [{}]}, 400, "no column 'C1'"),
        (b'{"rows": [{"C1": 1e999}]}', 400, "'C1'"),
        (b'{"rows": [{"C1": ' + b"[" * 500_000, 400, "nested too deeply"),
        ({"rows": [{}] * (MAX_ROWS + 1)}, 413, "limit is 10,000"),
        ({"rows": [{}] * MAX_ROWS, "context": {"site_id": "a" * 10_000}}, 413, "context"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "8 MiB"),
        ([b" " * 2**20] * 12, 413, "8 MiB"),  # sent in chunks, with no stated length
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_by_name(server, body, status, message):
    found, answer = server.ask("/predict", body)
    assert found == status
    assert message in answer["error"]


def test_a_request_at_the_limits_is_scored(server, model, rows):
    body = json.dumps({"rows": [{}] * MAX_ROWS, "context": rows[0]}).ljust(MAX_BODY_BYTES)
    assert server.ask("/predict", body) == (200, {"probabilities": [model.predict_one(rows[0])] * MAX_ROWS})


def test_values_reach_the_client_but_not_the_log(server, rows):
    status, answer = server.ask("/predict", {"rows": [rows[0] | {"C1": "a-secret"}]})
    assert status == 400
    assert "'C1' holds 'a-secret'" in answer["error"]
    assert "a-secret" not in server.log


def test_wrong_paths_and_methods(server):
    asked = [("/nowhere", None), ("/predict", None), ("/metrics", {}), ("/v2/models/ctr/infer", None)]
    assert [server.ask(*request)[0] for request in asked] == [404, 405, 405, 405]


def test_the_openapi_description_is_valid_and_its_paths_exist(server, model):
    _, description = server.ask("/openapi.json")
    openapi_spec_validator.validate(description)
    assert list(description["components"]["schemas"]["Row"]["properties"]) == model._fitted.schema.inputs
    for path, methods in description["paths"].items():
        assert server.ask(path)[0] == (200 if "get" in methods else 405)


def test_metrics_add_up_over_the_workers(server, rows):
    before, body = server.metrics(), {"rows": [rows[0] | {"site_category": "new"}, *[rows[0]] * 3]}
    with ThreadPoolExecutor(4) as pool:  # each request is a new connection, so both workers get some
        list(pool.map(server.ask, ["/predict"] * 50, [body] * 40 + [b"{"] * 10))
    for after in (server.metrics() for _ in range(6)):
        rise = {key: value - before[key] for key, value in after.items()}
        assert rise["gbdtlr_requests_total", "200", "predict"] == 40
        assert rise["gbdtlr_requests_total", "400", "predict"] == 10
        assert rise["gbdtlr_request_duration_seconds_count", "predict"] == 50
        assert rise["gbdtlr_request_duration_seconds_sum", "predict"] > 0
        assert rise["gbdtlr_rows_total",] == 160
        assert rise["gbdtlr_unseen_values_total", "site_category"] == 40
        unseen = after["gbdtlr_unseen_values_total", "site_category"]
        assert after["gbdtlr_unseen_share", "site_category"] == unseen / after["gbdtlr_rows_total",]
        assert after["gbdtlr_model_info", "ctr", server.version()] == 1
