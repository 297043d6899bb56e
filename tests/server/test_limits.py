"""What one client may cost the others: connections that wait, and large answers."""

import asyncio
import contextlib
import http.client
import json
import socket
import sys
import threading
from unittest import mock

import numpy as np
import pytest

from tests.server.helpers import PREDICT, FakeModel, ask, echo, fake_app, until
from tfgcnn.server import app, connections, protocol, start
from tfgcnn.server.http_server import HttpServer

STATUS = "/v1/models/model"
HEAD = f"POST {PREDICT} HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n".encode()
BODY = b'{"instances": ["a"]}'


def huge(request):
    return {"text": ["a" * (1 << 24)]}


@pytest.fixture
def serve():
    """Starts a server in a thread. Gives its connections, and a function that makes a client."""
    with contextlib.ExitStack() as stack:

        def started(model=echo):
            server = HttpServer(fake_app(model))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            until(lambda: server.started)

            def connect(sent=b""):
                client = stack.enter_context(socket.create_connection(listener.getsockname(), 60))
                client.sendall(sent)
                return client

            return server.connections, connect

        yield started


def status_of(client):
    with http.client.HTTPResponse(client) as response:
        response.begin()
        response.read()
        return response.status


def is_closed(client):
    with contextlib.suppress(ConnectionError):
        return not client.recv(1)
    return True


def test_a_silent_or_dribbling_client_is_closed_but_not_one_that_the_model_keeps(
    serve, monkeypatch
):
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 0.5)
    free = threading.Event()
    _, connect = serve(lambda request: free.wait(60) and echo(request))
    patient, silent, dribbling = connect(HEAD % len(BODY) + BODY), connect(), connect(HEAD[:40])
    with pytest.raises(ConnectionError):
        until(lambda: dribbling.sendall(b"x"))
    assert is_closed(silent)
    free.set()
    assert status_of(patient) == 200
    with pytest.raises(ConnectionError):  # The next request's headers have their deadline too.
        until(lambda: patient.sendall(b"\r\n"))


OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\nHost"
OFFERING = (HEAD % len(BODY)).replace(b"Host", OFFER)
CHUNKED = OFFERING.replace(b"Content-Length: %d" % len(BODY), b"Transfer-Encoding: chunked")


@pytest.mark.parametrize(
    "parts",
    [
        [OFFERING + BODY],
        [OFFERING[:70], OFFERING[70:], BODY],
        [CHUNKED + b"%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)],
        [OFFERING.replace(b"h2c", b"websocket") + BODY],
        [b"GET %s HTTP/1.1\r\n%s: x\r\n\r\n" % (STATUS.encode(), OFFER)],
    ],
    ids=["whole", "in parts", "chunked", "websocket", "no body"],
)
def test_an_offer_of_another_protocol_is_ignored_on_any_request_of_a_connection(serve, parts):
    client = serve()[1]()
    closing = OFFERING.replace(b"Connection:", b"Connection: close,") + BODY
    for request in (parts, [HEAD % len(BODY) + BODY], parts, [closing]):
        for part in request:
            client.sendall(part)
        assert status_of(client) == 200
    assert is_closed(client)


@pytest.mark.parametrize("sent", [b"nonsense\r\n", b"CONNECT / HTTP/1.1\r\n%s: x\r\n\r\n" % OFFER])
def test_what_is_no_request_of_ours_is_refused(serve, sent):
    assert status_of(serve()[1](sent)) in (400, 404)


def test_a_client_that_never_reads_is_closed(serve, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_TO_READ", 0.1)
    group, connect = serve(huge)
    assert connect((HEAD % len(BODY) + BODY) * 2).recv(1)
    until(lambda: not group.open)


def test_unread_answers_hold_only_so_much_memory(serve, monkeypatch):
    monkeypatch.setattr(connections, "MOST_UNREAD_BYTES", 1 << 20)
    group, connect = serve(huge)
    assert connect(HEAD % len(BODY) + BODY).recv(1)
    newest = connect(HEAD % len(BODY) + BODY)
    assert newest.recv(1, socket.MSG_PEEK)
    until(lambda: len(group.open) == 1)
    assert status_of(newest) == 200


@pytest.mark.parametrize("sent", [b"", HEAD % 99 + b"{"], ids=["silent", "half a body"])
def test_the_longest_wait_makes_room_for_a_new_client(serve, monkeypatch, sent):
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 999)
    monkeypatch.setattr(app, "MOST_WAITING", 2)
    group, connect = serve()
    group.most = 5
    idle = [connect(sent) for _ in range(12)]
    assert is_closed(idle[0])
    assert status_of(connect(HEAD % len(BODY) + BODY)) == 200
    assert len(group.open) <= 5


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on open files")
@pytest.mark.parametrize(("files", "most"), [(1024, 896), (256, 128), (1 << 20, 4096)])
def test_connections_stay_under_the_limit_on_open_files(files, most):
    with mock.patch("resource.getrlimit", return_value=(files, files)):
        assert connections.most_connections() == most


@pytest.mark.parametrize(
    ("labels", "length", "most"),
    [(0, 0, 4096), (77, 60, 4096), (2000, 9, 262), (100, 10_000, 67), (10**6, 1, 1)],
)
def test_more_labels_allow_fewer_texts(labels, length, most):
    server = fake_app(echo, ["x" * length] * labels)
    assert asyncio.run(ask(server, {"instances": ["a"] * most}))[0] == 200
    status, body = asyncio.run(ask(server, {"instances": ["a"] * (most + 1)}))
    assert status == 413 and f"may have {most:,} text" in body["error"]


def test_requests_share_a_call_only_within_that_limit():
    calls = []

    def model(request):
        calls.append(request.size)
        return echo(request)

    async def crowd():
        server = fake_app(model, ["x"] * 100_000)
        await asyncio.gather(*(ask(server, {"instances": ["a", "b"]}) for _ in range(5)))

    asyncio.run(crowd())
    assert calls == [4, 4, 2]


def test_a_quick_model_gets_only_small_batches_on_the_loop(monkeypatch):
    on_loop = []

    def model(request):
        on_loop.append(threading.current_thread() is threading.main_thread())
        return echo(request)

    monkeypatch.setattr(FakeModel, "is_quick", True)
    for texts in (["a"], ["a"] * 50, ["a" * 5000]):
        assert asyncio.run(ask(fake_app(model), {"instances": texts}))[0] == 200
    assert on_loop == [True, False, False]


def test_the_status_is_given_while_an_answer_is_encoded(serve):
    busy, free = threading.Event(), threading.Event()

    class Slow(bytes):
        def decode(self, errors):
            busy.set()
            assert free.wait(60)
            return "done"

    _, connect = serve(lambda request: {"text": [Slow()]})
    client = connect(HEAD % len(BODY) + BODY)
    assert busy.wait(60)
    assert status_of(connect(f"GET {STATUS} HTTP/1.1\r\nHost: x\r\n\r\n".encode())) == 200
    free.set()
    assert status_of(client) == 200


def test_an_answer_encoded_in_steps_is_the_same_json():
    outputs = {"scores": [[row / 7] * 1500 for row in range(5)], "label": list("abcde")}
    rows = [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
    arrays = {name: np.array(column) for name, column in outputs.items()}
    for by_row, expected in ((True, {"predictions": rows}), (False, {"outputs": outputs})):
        request = protocol.Request("", {}, {}, by_row)
        assert protocol.response(request, arrays) == json.dumps(expected).encode()


@pytest.mark.parametrize(("platform", "reuses"), [("linux", True), ("win32", False)])
def test_windows_does_not_share_the_port(platform, reuses):
    with mock.patch("sys.platform", platform), start._bound("127.0.0.1", 0) as listener:
        assert bool(listener.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)) == reuses
