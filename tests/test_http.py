"""HTTP itself, the guard against web pages, and the OpenAPI file."""

import re
import select

import pytest
from harness import KIB, MIB, until
from http_client import ROOT, Api, operations, raw, until_closed

PUBLISH = b"POST /v1/topics/t/messages HTTP/1.1\r\nHost: localhost\r\n"
CLOSE = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"


def statuses(replies):
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+) ", replies)]


def test_the_openapi_file_and_the_broker_have_the_same_operations_and_parameters(weir):
    api = Api(weir)
    assert api.request("GET", "/v1/openapi.yaml").body == (ROOT / "docs/openapi.yaml").read_bytes()
    described = set()
    for method, path, parameters, _ in operations():
        described.add(f"{method} {path}")
        if not path.startswith("/v1") or path.startswith("/v1/cluster"):  # Only a cluster's node has those.
            continue
        cause = api.refusal(400, method, re.sub(r"\{\w+\}", "x", path), nonsense=1)
        line, takes = re.fullmatch(r"unknown parameter 'nonsense'; (.*) takes: (.*)", cause).groups()
        assert line == f"{method} {path}"
        assert set(takes.split()) - {"none"} == {each["name"] for each in parameters if each["in"] == "query"}, line
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    assert set(re.findall(r'\{"([A-Z]+ /v1/[^"]*)",', source)) <= described


def test_requests_are_answered_in_order_however_they_are_cut(weir):
    requests = (
        PUBLISH + b"Content-Length: 3\r\nX-Empty:\r\n\r\none"
        b"GET /v1/nothing HTTP/1.1\r\nContent-Length: 2\r\n\r\nxx"
        + PUBLISH
        + b"transfer-encoding: chunked\r\n\r\n1\r\nt\r\n2;x=y\r\nwo\r\n0\r\nOrigin: http://late.example\r\n\r\n"
        b"HEAD /v1/status HTTP/1.1\r\n\r\n"
        b"PATCH /v1/topics/t HTTP/1.1\r\n\r\n" + CLOSE
    )
    for step in (len(requests), 1):
        connection = raw(weir)
        for at in range(0, len(requests), step):
            connection.sendall(requests[at : at + step])
        replies = until_closed(connection)
        assert statuses(replies) == [200, 404, 200, 200, 405, 200]
        assert b'"role"' not in replies
        assert b"Allow: GET, PUT, DELETE" in replies
        assert Api(weir).drain("t") == ["one", "two"]


def test_a_pipeline_waits_behind_a_long_poll(weir):
    connection = raw(weir)
    connection.sendall(b"POST /v1/topics/t/fetch?wait_ms=30000 HTTP/1.1\r\n\r\n" + CLOSE)
    api = Api(weir)
    until(lambda: api.get("/v1/topics")["total"])
    api.publish("t", "late")
    assert re.search(rb'"late".*\r\n\r\nok\n$', until_closed(connection), re.DOTALL)


def test_a_body_is_asked_for_only_if_it_will_be_taken(unstarted):
    weir = unstarted.start("http.max_body=2MiB")
    connection = raw(weir)
    connection.sendall(PUBLISH + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % (2 * MIB))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"x" * 2 * MIB + CLOSE)
    assert statuses(until_closed(connection)) == [200, 200]
    for rest in (b"Content-Length: 2097153\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n300000\r\n" + b"x" * 3 * MIB):
        connection = raw(weir)
        connection.sendall(PUBLISH + rest)
        reply = until_closed(connection)
        assert statuses(reply) == [413]
        assert b"http.max_body" in reply
    assert Api(weir).get("/v1/topics/t")["messages"] == 1


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"*1\r\n$4\r\nPING\r\n", 400),
        (PUBLISH + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (PUBLISH + b"Long: " + b"x" * 100 * KIB + b"\r\n\r\n", 431),
        (b"GET /v1/topics/%zz HTTP/1.0\r\n\r\n", 400),
    ],
    ids=["resp", "two lengths", "long header", "stray percent"],
)
def test_what_is_not_http_gets_an_error_and_is_closed(weir, sent, status):
    connection = raw(weir)
    connection.sendall(sent)
    assert statuses(until_closed(connection)) == [status]


def test_http_1_0_gets_a_long_reply_without_chunks(weir):
    connection = raw(weir)
    connection.sendall(b"GET /api/queues HTTP/1.0\r\n\r\n")
    assert until_closed(connection).endswith(b"\r\n\r\n[]")


def test_no_reply_comes_before_its_sync_but_health_and_metrics_do(unstarted, disk):
    weir = unstarted.start()
    api = Api(weir)
    api.publish("t", "first")
    disk.set("hold-sync")
    api.send("POST", "/v1/topics/t/messages", "second")
    other = Api(weir)
    until(lambda: b"\nweir_published_total 2\n" in other.request("GET", "/metrics").body)
    assert other.request("GET", "/healthz").status == 200
    assert not select.select([api.connection.sock], [], [], 0.1)[0]
    disk.release()
    assert api.reply("POST", "/v1/topics/t/messages").json["last_offset"] == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8080"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1.rebound.example", "Origin": "http://127.0.0.1.rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_another_sites_page_can_neither_read_nor_change(weir, headers):
    api = Api(weir)
    api.refusal(403, "POST", "/v1/topics/t/messages", "x", headers)
    for path in ("/v1/status", "/metrics", "/api/definitions", "/admin/v2/clusters"):
        reply = api.request("GET", path, None, headers)
        assert reply.status == 403
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert api.get("/v1/topics")["total"] == 0


def test_its_own_pages_and_those_that_are_listed_may(unstarted):
    api = Api(unstarted.start("http.hosts=weir, Broker.Example", "http.origins=https://app.example/"))
    for host in ("localhost:9", "[::1]:9", "broker.example", "weir:8080"):
        own = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert api.request("POST", "/v1/topics/t/messages", "x", own).status == 200
    listed = {"Origin": "https://app.example", "Sec-Fetch-Site": "cross-site"}
    assert api.request("GET", "/v1/status", None, listed).headers["Access-Control-Allow-Origin"] == listed["Origin"]
    assert "PUT" in api.request("OPTIONS", "/v1/topics/t", None, listed).headers["Access-Control-Allow-Methods"]
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert api.request("GET", "/healthz", None, link).status == 200
