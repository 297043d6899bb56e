"""The metadata and metrics routes, and `top_k`."""

import asyncio

import numpy as np
import pytest

from tests.server.helpers import ask, echo, fake_app, get, metrics_of, post
from tfgcnn.export.loading import LoadedExport
from tfgcnn.server import protocol
from tfgcnn.server.app import App


def test_the_metadata_is_that_of_tensorflow_serving(run):
    server = App("model", 3, LoadedExport(run.run_dir / "export/1"))
    found = get(server, "/v1/models/model/metadata")
    assert found == get(server, "/v1/models/model/versions/3/metadata")
    assert found["model_spec"] == {"name": "model", "signature_name": "", "version": "3"}
    signature = found["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["method_name"] == "tensorflow/serving/predict"
    batch, classes = ({"size": str(size), "name": ""} for size in (-1, len(run.labels)))
    shape = {"dim": [batch], "unknown_rank": False}
    assert signature["inputs"] == {
        "text": {"dtype": "DT_STRING", "tensor_shape": shape, "name": "serving_default_text:0"}
    }
    assert signature["outputs"]["probabilities"]["tensor_shape"]["dim"] == [batch, classes]
    assert {name: tensor["dtype"] for name, tensor in signature["outputs"].items()} == {
        "classes": "DT_STRING",
        "label": "DT_STRING",
        "probabilities": "DT_FLOAT",
        "truncated": "DT_BOOL",
    }

    whole = post(server, instances=["great"])[1]["predictions"][0]
    assert post(server, instances=["great"], top_k=1)[1]["predictions"] == [
        {**whole, "classes": [whole["label"]], "probabilities": [max(whole["probabilities"])]}
    ]


def test_the_metrics_count_requests_and_texts_under_labels_that_no_client_chooses():
    server = fake_app(version=7)
    post(server, instances=["a", "b", "c"])
    post(server, instances=["a"])
    post(server, instances=[])
    for path in ("/secret", "/secret/too", "/v1/models/secret"):
        asyncio.run(ask(server, b"", path, "GET"))
    assert "secret" not in get(server, "/metrics")
    expected = {
        "tfgcnn_requests_total predict 200": 2,
        "tfgcnn_requests_total predict 400": 1,
        "tfgcnn_requests_total other 404": 2,
        "tfgcnn_requests_total status 404": 1,
        "tfgcnn_requests_total metrics 200": 1,
        "tfgcnn_request_duration_seconds_count predict": 3,
        "tfgcnn_texts_total": 4,
        "tfgcnn_batch_size_bucket 2.0": 1,
        "tfgcnn_batch_size_bucket 4.0": 2,
        "tfgcnn_model_version": 7,
        "tfgcnn_failed_reloads_total": 0,
    }
    found = metrics_of(server)
    assert {name: found[name] for name in expected} == expected
    assert metrics_of(fake_app())["tfgcnn_texts_total"] == 0


def several_labels(request):
    row = {
        "classes": ["a", "b", "c", "d"],
        "labels": ["d", "a", "c", ""],
        "probabilities": [0.5, 0.75, 0.5, 0.875],
        "thresholds": [0.1, 0.8, 0.3, 0.4],
    }
    return {
        **{name: [own] * request.size for name, own in row.items()},
        "text": request.texts["text"],
    }


def test_top_k_keeps_the_likeliest_of_each_list_even_in_a_shared_call():
    async def crowd():
        bodies = ({"instances": ["x"], "top_k": top_k} for top_k in (2, 99, None))
        return await asyncio.gather(*(ask(server, body) for body in bodies))

    server = fake_app(several_labels, list("abcd"))
    two, many, whole = (found["predictions"][0] for _, found in asyncio.run(crowd()))
    assert metrics_of(server)["tfgcnn_batch_size_count"] == 1
    assert two == {
        "classes": ["d", "b"],
        "labels": ["d", "a"],
        "probabilities": [0.875, 0.75],
        "thresholds": [0.4, 0.8],
        "text": "x",
    }
    assert (many["classes"], whole["classes"]) == (list("dbac"), list("abcd"))


@pytest.mark.parametrize("top_k", [0, -1, 1.5, "2", True, [1]])
def test_top_k_is_a_whole_number_from_one(top_k):
    status, found = post(fake_app(echo, ["a"]), instances=["x"], top_k=top_k)
    assert status == 400 and found["error"].startswith(f"top_k is {top_k!r}")


def test_top_k_allows_more_texts_but_no_larger_call_of_the_model(monkeypatch):
    monkeypatch.setattr(protocol, "MOST_SCORES", 12)
    calls, texts = [], list("abcdefghijklm")

    def model(request):
        calls.append(request.size)
        return several_labels(request)

    server = fake_app(model, list("abcd"))
    assert "top_k" in post(server, inputs=texts[:4])[1]["error"]
    assert post(server, inputs=texts, top_k=1)[0] == 413
    outputs = post(server, inputs=texts[:11], top_k=1)[1]["outputs"]
    assert (outputs["text"], calls) == (texts[:11], [3, 3, 3, 2])
    np.testing.assert_array_equal(outputs["classes"], [["d"]] * 11)


def test_the_limit_with_top_k_allows_for_the_longest_names():
    limit = protocol.TextLimit(["a"] * 1999 + ["x" * 2**20])
    assert (limit.most(1), protocol.TextLimit(["a"] * 2000).most(5)) == (63, 4096)


def test_the_metrics_count_answers_by_label_and_confidence(run):
    def one_label(request):
        return {"label": ["a", "", "a"], "probabilities": [[0.97, 0.03], [0.45, 0.55], [1.0, 0.0]]}

    def counted(server, texts):
        post(server, instances=texts)
        found = metrics_of(server)
        answers = {name: n for name, n in found.items() if name.startswith("tfgcnn_answers_total")}
        return {name.partition(" ")[2]: n for name, n in answers.items()}, found

    answers, found = counted(fake_app(one_label, ["a", "b"]), ["x", "y", "z"])
    assert answers == {"a": 2, "": 1}
    assert [found[f"tfgcnn_confidence_bucket {x}"] for x in (0.5, 0.6, 0.99, "+Inf")] == [
        0,
        1,
        2,
        3,
    ]
    assert counted(fake_app(several_labels, list("abcd")), ["x"])[0] == dict.fromkeys("dac", 1)
    server = App("model", 1, LoadedExport(run.run_dir / "export/1"))
    assert counted(server, ["great", "awful", "lovely"])[0] == {"good": 2, "bad": 1}
