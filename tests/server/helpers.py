"""Models that need no training, and clients of the application and of a real server."""

import asyncio
import contextlib
import http.client
import json
import re
import subprocess
import time

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tfgcnn.server.app import App
from tfgcnn.server.protocol import Request

PREDICT = "/v1/models/model:predict"
SIGNATURES = {
    "serving_default": {"text": str},
    "pairs": {"text": str, "text_pair": str},
    "search": {"text": str, "beam_size": int},
    "long": {"text": str, "beam_size": int, "max_new_tokens": int},
    "sample": {"text": str, "temperature": float},
}


def echo(request):
    if request.signature == "pairs":
        return {"joined": list(map(bytes.__add__, *request.texts.values()))}
    texts = request.texts["text"]
    return {
        "same": texts,
        "size": [len(text) * request.numbers.get("beam_size", 1) for text in texts],
    }


class FakeModel:
    """`answer` takes a request, and gives lists."""

    signatures = SIGNATURES
    is_quick = False

    def __init__(self, answer=echo, labels=()):
        self._answer, self.labels, self.signature_defs = answer, labels, {}

    def outputs(self, signature, inputs):
        texts = {name: value for name, value in inputs.items() if isinstance(value, list)}
        numbers = {name: value for name, value in inputs.items() if name not in texts}
        outputs = self._answer(Request(signature, texts, numbers, by_row=True))
        return {name: np.array(rows, object) for name, rows in outputs.items()}


def fake_app(answer=echo, labels=(), version=1):
    return App("model", version, FakeModel(answer, labels))


async def ask(server, body, path=PREDICT, method="POST", leaves_after=999):
    """Gives the status, and the answer: parsed if it is JSON."""
    body, sent = body if isinstance(body, bytes) else json.dumps(body).encode(), []
    parts = iter([{"body": body[:3], "more_body": True}, {"body": body[3:]}])

    async def receive():
        if part := next(parts, None):
            return {"type": "http.request", **part}
        await asyncio.sleep(leaves_after)
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    await server({"path": path, "method": method}, receive, send)
    is_json = (b"content-type", b"application/json") in sent[0]["headers"]
    return sent[0]["status"], (json.loads if is_json else bytes.decode)(sent[1]["body"])


def post(server, **body):
    return asyncio.run(ask(server, body))


def get(server, path):
    status, found = asyncio.run(ask(server, b"", path, "GET"))
    assert status == 200, found
    return found


def metrics_of(server):
    """Each sample's value, by its name and then its labels' values."""
    families = text_string_to_metric_families(get(server, "/metrics"))
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


@contextlib.contextmanager
def real_server(command):
    """Yields the process, and a function that posts a body to a path."""
    with subprocess.Popen([*command, "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            said = server.stderr.readline()
            port = re.search(r"http://127\.0\.0\.1:(\d+)/", said)
            assert port, said

            def request(path, **body):
                client = http.client.HTTPConnection("127.0.0.1", int(port[1]), timeout=60)
                with contextlib.closing(client):
                    client.request("POST", path, json.dumps(body))
                    response = client.getresponse()
                    assert response.status == 200, response.read()
                    return json.load(response)

            yield server, request
        finally:
            server.kill()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
