"""An offer of HTTP/2, as Java's client and `curl --http2` make it, is declined and the request is served."""

import json
import socket
from contextlib import contextmanager
from http.client import HTTPResponse

import pytest

from tests.samples import SIX

OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAARAAAAAAAIAAAAA\r\n"


@contextmanager
def connection_to(server):
    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield connection


def post(path, document, *, chunked=False, fields=OFFER):
    body = json.dumps(document).encode()
    framing = b"Transfer-Encoding: chunked" if chunked else b"Content-Length: %d" % len(body)
    if chunked:
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (body[:9], body[9:], b""))
    return b"POST %b HTTP/1.1\r\nHost: localhost\r\n%b%b\r\n\r\n%b" % (path.encode(), fields, framing, body)


def reply(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


@pytest.mark.parametrize("chunked", [False, True])
def test_small_and_large_bodies_are_read_on_one_connection(server, chunked):
    with connection_to(server) as connection:
        for rows in (SIX, SIX * 40_000, SIX):
            connection.sendall(post("/models?k=2", {"data": rows}, chunked=chunked))
            status, model = reply(connection)
            assert (status, model["n_rows"], model["k"]) == (201, len(rows), 2)
        connection.sendall(b"GET /models/%b HTTP/1.1\r\nHost: localhost\r\n%b\r\n" % (model["id"].encode(), OFFER))
        assert reply(connection)[1]["id"] == model["id"]


def test_a_request_may_arrive_in_any_pieces(server):
    model = server.fit(SIX, k=2)
    request = post("/predict", {"model_id": model["id"], "data": SIX})
    with connection_to(server) as connection:
        for cut in range(1, len(request)):
            connection.sendall(request[:cut])
            server.get("/health/live")  # by its answer, the server has read the first piece
            connection.sendall(request[cut:])
            assert reply(connection)[1]["labels"] == model["labels"]


def test_pipelined_requests_are_each_answered_once(server):
    document = {"model_id": server.fit(SIX, k=2)["id"], "data": SIX}
    last = post("/predict", document, fields=b"Connection: close, Upgrade\r\nUpgrade: h2c\r\n")
    with connection_to(server) as connection, connection.makefile("rb") as replies:
        connection.sendall(post("/predict", document) * 2 + post("/predict", document, fields=b"") + last)
        assert replies.read().count(b"HTTP/1.1 200 OK") == 4


@pytest.mark.parametrize("start", [b"CONNECT /models HTTP/1.1", b"not HTTP"])
def test_what_is_no_request_of_ours_is_still_refused(server, start):
    with connection_to(server) as connection, connection.makefile("rb") as replies:
        connection.sendall(b"%b\r\nHost: localhost\r\n%b\r\n" % (start, OFFER))
        assert replies.readline().startswith(b"HTTP/1.1 40")
