"""`serve`: the application in this process, and one real server."""

import asyncio
import concurrent.futures
import gzip
import http.client
import json
import re
import socket
import subprocess
import threading
import time

import pytest

from tests.helpers import MAIN, ODD_TEXTS, assert_same, probabilities
from tests.server.helpers import PREDICT, ask, echo, fake_app
from tfgcnn.export.loading import LoadedExport
from tfgcnn.server import app


def answer(*arguments, model=echo, **options):
    return asyncio.run(ask(fake_app(model, version=3), *arguments, **options))


ROWS = {"predictions": [{"same": "a", "size": 1}, {"same": "é", "size": 2}]}
COLUMNS = {"outputs": {"same": ["a", "é"], "size": [1, 2]}}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instances": ["a", "é"]}, ROWS),
        ({"instances": [{"text": "a"}, {"text": {"b64": "w6k="}}], "signature_name": ""}, ROWS),
        ({"instances": ["a", {"b64": "w6k="}]}, ROWS),
        ({"instances": [{"b64": "YQ"}, {"b64": "w6\nk"}]}, ROWS),
        ({"inputs": ["a", "é"]}, COLUMNS),
        ({"inputs": {"text": ["a", "é"], "ignored": 1}}, COLUMNS),
        pytest.param(gzip.compress('{"inputs": ["a", "é"]}'.encode()), COLUMNS, id="gzip"),
        ({"inputs": {"text": ["a", "é"]}, "signature_name": "serving_default"}, COLUMNS),
        (
            {"instances": [{"text": "a", "text_pair": "b"}], "signature_name": "pairs"},
            {"predictions": ["ab"]},
        ),
        (
            {"inputs": {"text": ["a"], "text_pair": ["b"]}, "signature_name": "pairs"},
            {"outputs": ["ab"]},
        ),
        (
            {"inputs": {"text": ["a"], "beam_size": 2}, "signature_name": "search"},
            {"outputs": {"same": ["a"], "size": [2]}},
        ),
    ],
)
def test_the_row_and_column_forms_are_those_of_tensorflow_serving(body, expected):
    assert answer(body) == answer(body, "/v1/models/model/versions/3:predict") == (200, expected)


def test_the_status_is_that_of_tensorflow_serving():
    version = {
        "version": "3",
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    assert answer(b"", "/v1/models/model", "GET") == (200, {"model_version_status": [version]})


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((b"{",), 400, "not valid JSON"),
        ((b"\xff\xfe\xfd",), 400, "not valid JSON"),
        ((b"[" * 100_000,), 400, "not valid JSON"),
        ((["a"],), 400, 'either "instances" or "inputs"'),
        (({"instances": ["a"], "inputs": ["a"]},), 400, 'either "instances" or "inputs"'),
        (({"instances": "a"},), 400, "must be a list"),
        (({"instances": []},), 400, "one or more texts"),
        (({"instances": ["a", 7]},), 400, "Item 1 of text is 7"),
        (({"instances": [{"b64": "?"}]},), 400, "Item 0 of text"),
        (({"instances": [{"b64": "YWJjZ"}]},), 400, "Item 0 of text"),
        (
            ({"instances": [{"txt": "a"}]},),
            400,
            "Instance 0 must be an object with just these keys: text",
        ),
        (({"instances": ["a"], "signature_name": ["x"]},), 400, "no signature"),
        (({"instances": ["a"], "signature_name": "search"},), 400, 'Give them as "inputs"'),
        (
            ({"inputs": {"text": ["a"], "beam_size": 0}, "signature_name": "search"},),
            400,
            "at least 1",
        ),
        (
            ({"inputs": {"text": ["a"], "text_pair": ["a", "b"]}, "signature_name": "pairs"},),
            400,
            "different",
        ),
        (
            ({"inputs": {"text": ["a"], "temperature": 10**400}, "signature_name": "sample"},),
            400,
            "temperature is 1000",
        ),
        (
            (
                {
                    "inputs": {"text": ["a"] * 2, "beam_size": 256, "max_new_tokens": 4096},
                    "signature_name": "long",
                },
            ),
            413,
            "times beam_size",
        ),
        (({"instances": ["a"] * 5000},), 413, "may have 4,096 texts"),
        (({"instances": ["a" * 2**20]},), 413, "The body is over"),
        ((gzip.compress(b" " * 2**21),), 413, "The body is over"),
        ((b"", "/v1/models/other:predict"), 404, "Servable not found"),
        ((b"", "/v1/models/model/versions/2:predict"), 404, "Servable not found"),
        ((b"", "/v1/models/model:classify"), 404, "no such route"),
        ((b"", PREDICT, "GET"), 405, "takes POST"),
        ((b"", "/v1/models/model/metadata"), 405, "takes GET"),
        ((b"", "/v1/models/model/versions/2/metadata", "GET"), 404, "Servable not found"),
        ((b"", "/metrics"), 405, "takes GET"),
        (({"instances": ["a"], "top_k": 1},), 400, "this model has none"),
    ],
    ids=lambda value: "" if isinstance(value, tuple) else None,
)
def test_a_bad_request_is_told_its_cause(arguments, status, cause):
    found, body = answer(*arguments)
    assert found == status and cause in body["error"]


def test_requests_that_wait_share_a_call_and_a_full_queue_refuses_more(monkeypatch):
    monkeypatch.setattr(app, "MOST_WAITING", 6)
    calls, busy, free = [], threading.Event(), threading.Event()

    def slow(request):
        calls.append(request.size)
        busy.set()
        assert free.wait(30)
        return echo(request)

    async def crowd():
        server = fake_app(slow)
        bodies = [{"instances": [str(number)] * number} for number in range(1, 8)]
        bodies[5] = {"inputs": {"text": ["6"], "beam_size": 2}, "signature_name": "search"}
        first = asyncio.create_task(ask(server, bodies[0]))
        await asyncio.to_thread(busy.wait)
        others = [asyncio.create_task(ask(server, body)) for body in bodies[1:]]
        await others[-1]
        free.set()
        return await asyncio.gather(first, *others)

    *answered, other, refused = asyncio.run(crowd())
    assert calls == [1, 2 + 3 + 4 + 5, 1]
    for number, (_, body) in enumerate(answered, 1):
        assert body["predictions"] == [{"same": str(number), "size": 1}] * number
    assert (other[1]["outputs"]["size"], refused[0]) == ([2], 503)


def test_the_request_of_a_client_that_has_left_is_not_computed():
    calls, free = [], threading.Event()

    def slow(request):
        calls.append(request.texts["text"])
        assert free.wait(60)
        return echo(request)

    async def crowd():
        server = fake_app(slow)
        first = asyncio.create_task(ask(server, {"instances": ["first"]}))
        while not calls:
            await asyncio.sleep(0.001)
        await ask(server, {"instances": ["gone"]}, leaves_after=0)
        await asyncio.sleep(0)
        assert not server.servable._batcher._waiting
        free.set()
        await asyncio.gather(first, ask(server, {"instances": ["last"]}))

    asyncio.run(crowd())
    assert calls == [[b"first"], [b"last"]]


def test_a_model_that_fails_gives_a_500_and_keeps_its_details_in_the_log(capsys):
    status, body = answer({"instances": ["a"]}, model=lambda request: {}["secret"])
    assert status == 500 and "secret" not in body["error"] and "secret" in capsys.readouterr().err


@pytest.mark.slow
def test_every_signature_of_every_kind_of_export_is_served(trained_job, trained_lm):
    def served(run, **body):
        server = app.App("model", 1, LoadedExport(run.run_dir / "export/1"))
        status, found = asyncio.run(ask(server, body))
        assert status == 200, found
        return found

    pair = served(trained_job("pairs"), instances=[{"text": "noun1", "text_pair": "noun1"}])
    assert pair["predictions"][0]["label"] == "same"
    inputs = {"text": ["b a"], "beam_size": 1, "max_new_tokens": 2}
    found = served(trained_job("gated_translator"), inputs=inputs, signature_name="search")
    assert (found["outputs"]["output"], found["outputs"]["hit_limit"]) == (["B IY"], [True])
    model = trained_lm("gate_cnn")
    inputs = {"prompt": ["the"], "max_new_tokens": 5, "temperature": 1, "seed": 3}
    inputs |= {"sample_top_k": 0, "sample_top_p": 0.9}
    expected = model.generate("the", max_new_tokens=5, seed=3, sample_top_p=0.9)
    assert served(model, inputs=inputs, signature_name="sample") == {"outputs": [expected]}


@pytest.mark.slow
def test_a_real_server_answers_many_clients_and_finishes_a_request_on_sigterm(cli, run):
    command = [*MAIN, "serve", f"--run_dir={run.run_dir}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stderr.readline())[1])

            def post(text):
                client = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
                client.request("POST", PREDICT, json.dumps({"instances": [text]}))
                with client.getresponse() as response:
                    return json.load(response)["predictions"][0]["probabilities"]

            with concurrent.futures.ThreadPoolExecutor(8) as pool:
                assert_same(list(pool.map(post, ODD_TEXTS)), probabilities(run, ODD_TEXTS))
            assert "Cannot listen on" in cli(*command[2:4], f"--port={port}").err
            body = b'{"instances": ["great"]}'
            head = f"POST {PREDICT} HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
            with socket.create_connection(("127.0.0.1", port), 60) as client:
                client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
                assert b"100 Continue" in client.recv(99)
                server.terminate()
                time.sleep(0.5)
                client.sendall(body)
                assert b'"label": "good"' in client.makefile("rb").read()
            assert server.wait(timeout=60) == 143
        finally:
            server.kill()
