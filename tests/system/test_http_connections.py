"""Odd, slow, large and many requests, at the level of the socket."""

import contextlib
import re
import resource
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SANITIZED, Response, values, wait_until

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
PULL = b"POST /v1/subscriptions/s/pull?wait=50s HTTP/1.1\r\nHost: localhost\r\n\r\n"
CHUNKED = "Transfer-Encoding: chunked"


def head(topic, *headers):
    lines = [f"POST /v1/topics/{topic}/messages HTTP/1.1", "Host: localhost", *headers, "", ""]
    return "\r\n".join(lines).encode()


def sized(topic, body):
    return head(topic, f"Content-Length: {len(body)}") + body


def chunked(topic, body):
    parts = [body[at : at + 30_000] for at in range(0, len(body), 30_000)]
    return head(topic, CHUNKED) + b"".join(b"%x\r\n%b\r\n" % (len(p), p) for p in [*parts, b""])


def has_input(connection, wait_ms=0):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(wait_ms))


def wait_for_requests(sidecar, count):
    """Until that many are in progress, besides the one that asks."""
    wait_until(lambda: sidecar.status()["http"]["requests"] == count + 1, f"{count} requests")


def body_memory(sidecar):
    return sidecar.metric("outrider_http_body_bytes")


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def connect(sidecar, data=b""):
            connection = stack.enter_context(sidecar.connect())
            connection.sendall(data)
            return connection

        yield connect


def test_malformed_requests_store_nothing_and_leave_it_serving(topic, sidecar, stored, subtests):
    requests = [
        b"\x16\x03\x01\x00\xff\r\n\r\n",
        b"GET\r\n\r\n",
        b"GET / HTTP/9.9\r\n\r\n",
        b"GET  HTTP/1.1\r\n\r\n",
        b"GET /" + b"a" * 100_000 + b" HTTP/1.1\r\n\r\n",
        head(topic, "No colon"),
        head(topic, "Outrider-Key : k"),
        head(topic, "Long: " + "a" * 100_000),
        head(topic, "Content-Length: -1"),
        head(topic, "Content-Length: " + "9" * 30),
        head(topic, "Content-Length: 1", "Content-Length: 2") + b"ab",
        head(topic, "Content-Length: 5", CHUNKED) + b"0\r\n\r\n",
        head(topic, "Transfer-Encoding: gzip") + b"a",
        head(topic, CHUNKED) + b"1\r\na\r\nzz\r\n",
    ]
    for request in requests:
        with subtests.test(request=request[-60:]), contextlib.suppress(ConnectionError):
            assert sidecar.raw(request).status >= 400

    assert stored(sidecar) == []
    wait_for_requests(sidecar, 0)


def test_a_problem_is_utf8_whatever_it_quotes(sidecar):
    assert "\ufffd" in sidecar.raw(b"GET /\xff\xc3 HTTP/1.0\r\n\r\n").problem(404)
    assert "\ufffd" in sidecar.get("/v1/status?%ff=1").problem(400)


def test_headers_of_30_kib_fit(topic, sidecar):
    sidecar.publish(topic, "v", key="k" * 30 * 1024).expect(202)

    assert sidecar.raw(head(topic, "Outrider-Key: " + "k" * 33 * 1024)).status == 431


def test_head_has_the_headers_of_get_and_no_body(sidecar):
    answer = sidecar.request("HEAD", "/healthz")

    assert answer.status == 200
    assert int(answer.headers["Content-Length"]) == len(sidecar.get("/healthz").body)
    assert sidecar.delete("/healthz").headers["Allow"] == "GET, HEAD"


def test_a_compressed_body_is_refused_rather_than_stored_as_it_is(topic, sidecar, stored):
    refusal = sidecar.publish(topic, b"\x1f\x8b", headers={"Content-Encoding": "gzip"})

    assert "uncompressed" in refusal.problem(415)
    assert stored(sidecar) == []


def test_pipelined_requests_are_all_answered_in_order(topic, sidecar, stored, connect):
    bodies = [b"%d" % number * 300 for number in range(100)]
    requests = [sized(topic, body) + sized("a%20b", b"") + sized("a/b", b"x") for body in bodies]
    connection = connect(sidecar, b"".join(requests))
    connection.shutdown(socket.SHUT_WR)

    answers = b"".join(iter(lambda: connection.recv(65536), b""))

    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"202", b"400", b"404"] * 100
    assert values(stored(sidecar)) == bodies


@pytest.mark.parametrize("frame", [sized, chunked])
def test_a_client_that_sends_all_before_it_reads_still_gets_its_413(topic, sidecar, connect, frame):
    connection = connect(sidecar, frame(topic, bytes(30_000_000)))

    assert "1000000 bytes" in Response.read(connection).problem(413)
    assert body_memory(sidecar) == 0


def test_an_endless_body_is_refused_as_it_passes_the_limit(topic, sidecar, connect):
    unfinished = chunked(topic, bytes(1_000_001)).removesuffix(b"0\r\n\r\n")

    Response.read(connect(sidecar, unfinished)).problem(413)


def test_a_refused_request_is_not_asked_for_its_body(topic, sidecar, connect):
    connection = connect(sidecar, head(topic, "Content-Length: 1000001", "Expect: 100-continue"))

    assert connection.recv(12) == b"HTTP/1.1 413"


def test_idle_and_silent_connections_are_closed(make_sidecar, connect):
    sidecar = make_sidecar(http={"idle_timeout": "1s", "request_timeout": "1s"})
    silent, idle = connect(sidecar), connect(sidecar, HEALTH)
    assert Response.read(idle).status == 200

    assert silent.recv(1) == idle.recv(1) == b""


@pytest.mark.parametrize("part", ["headers", "body"])
def test_trickling_does_not_extend_a_requests_time(topic, make_sidecar, stored, connect, part):
    sidecar = make_sidecar(http={"request_timeout": "1s"})
    start = head(topic, "Content-Length: 900000")
    connection = connect(sidecar, start if part == "body" else start[:-2] + b"Slow: ")

    for _ in range(1000):
        if has_input(connection, wait_ms=50):
            break
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"a")

    assert has_input(connection)
    assert "http.request_timeout" in Response.read(connection).problem(408)
    assert stored(sidecar) == [] and body_memory(sidecar) == 0


def test_a_long_poll_outlasts_the_timeouts(topic, make_sidecar):
    timeouts = {"idle_timeout": "1s", "request_timeout": "1s"}
    sidecar = make_sidecar(http=timeouts, subscriptions=[{"name": "s", "topics": [topic]}])

    assert sidecar.post("/v1/subscriptions/s/pull", wait="1500ms").expect(200)["messages"] == []


@pytest.mark.parametrize("abortive", [0, 1], ids=["close", "reset"])
def test_clients_that_leave_free_what_they_held_at_once(topic, make_sidecar, connect, abortive):
    subscriptions = [{"name": "s", "topics": [topic]}]
    sidecar = make_sidecar(http={"request_timeout": "1h"}, subscriptions=subscriptions)
    requests = [PULL, sized(topic, b"v"), sized(topic, bytes(90_000))[:500], head(topic)[:-2]]
    leaving = [connect(sidecar, PULL)]
    wait_for_requests(sidecar, 1)

    sidecar.freeze()  # So that the last bytes and the end of input arrive together.
    leaving += [connect(sidecar, request) for request in requests * 5]
    for connection in leaving:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", abortive, 0))
        connection.close()
    sidecar.resume()

    assert sidecar.raw(HEALTH).status == 200
    wait_until(lambda: sidecar.status()["http"]["connections"] == 1, "connections to close", 30)
    wait_for_requests(sidecar, 0)
    assert body_memory(sidecar) == 0


def test_a_large_request_waits_for_memory_and_a_small_one_does_not(topic, make_sidecar, connect):
    sidecar = make_sidecar(http={"body_memory": "64KiB"})
    request = sized(topic, bytes(70_000))
    first = connect(sidecar, request[:-1])
    wait_until(lambda: body_memory(sidecar) == 70_000, "the first request to be let in")
    waiting = [connect(sidecar, request), connect(sidecar, chunked(topic, bytes(70_000)))]
    wait_for_requests(sidecar, 3)

    sidecar.publish(topic, "small").expect(202)
    assert not any(map(has_input, waiting))

    first.sendall(request[-1:])
    assert [Response.read(connection).status for connection in [first, *waiting]] == [202] * 3


def test_a_request_that_waits_too_long_for_memory_is_told_to_retry(topic, make_sidecar, connect):
    sidecar = make_sidecar(http={"body_memory": "64KiB", "request_timeout": "1s"})
    stalled = [connect(sidecar, head(topic, "Content-Length: 70000")) for _ in range(4)]

    answers = [Response.read(connection) for connection in stalled]

    assert {answer.status for answer in answers} == {408, 503}
    assert all(answer.headers["Retry-After"] for answer in answers if answer.status == 503)
    sidecar.publish(topic, bytes(70_000)).expect(202)


def test_hundreds_of_large_requests_at_once_stay_within_the_budget(kafka, topic, sidecar, connect):
    requests = [frame(topic, bytes(100 * 1024)) for frame in (sized, chunked)] * 256
    connections = [connect(sidecar) for _ in requests]

    def publish(connection, request):
        connection.sendall(request)
        return Response.read(connection).status

    with ThreadPoolExecutor(len(requests)) as pool:
        assert set(pool.map(publish, connections, requests)) == {202}
    sidecar.wait_until_drained()
    assert kafka.count(topic) == len(requests)
    assert SANITIZED or sidecar.peak_rss_mib() < 96


def test_thousands_of_connections_are_served_at_once(topic, sidecar, connect):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < 10_000:
        pytest.skip("this machine allows too few open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    connections = [connect(sidecar) for _ in range(5500)]

    for connection in connections:
        connection.sendall(sized(topic, b"v"))

    assert {Response.read(connection).status for connection in connections} == {202}
    assert sidecar.status()["http"]["connections"] > 5500


def test_at_the_cap_idle_connections_make_way(make_sidecar, connect):
    timeouts = {"idle_timeout": "1h", "request_timeout": "1h"}
    sidecar = make_sidecar(http={"max_connections": 4, **timeouts})
    silent = [connect(sidecar) for _ in range(20)]

    assert sidecar.status()["http"]["connections"] <= 4
    assert silent[0].recv(1) == b""


def test_a_stop_answers_the_requests_in_progress(topic, make_sidecar, connect):
    sidecar = make_sidecar(subscriptions=[{"name": "s", "topics": [topic]}])
    request = sized(topic, b"late")
    polling, publishing = connect(sidecar, PULL), connect(sidecar, request[:-1])
    wait_for_requests(sidecar, 2)

    def has_stopped_listening():
        with contextlib.suppress(ConnectionError), sidecar.connect():
            return False
        return True

    sidecar.terminate()
    wait_until(has_stopped_listening, "the listener to close")
    publishing.sendall(request[-1:])

    assert Response.read(polling).status == 200
    assert Response.read(publishing).status == 202
    assert sidecar.wait() == 0
