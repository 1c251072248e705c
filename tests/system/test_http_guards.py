"""Who may call the API, and where it listens."""

import socket

import pytest

from harness import Client, outrider

TOKEN = "correct-horse"


def test_a_forwarded_port_works_and_a_foreign_host_does_not(topic, sidecar, stored):
    for host in "localhost:9999", "127.0.0.1:1", "[::1]:7600":
        sidecar.get("/v1/status", {"Host": host}).expect(200)

    for host in "rebound.test:7600", "localhost.rebound.test":
        detail = sidecar.publish(topic, "v", headers={"Host": host}).problem(403)
        assert host in detail and "http.allowed_hosts" in detail
    assert stored(sidecar) == []


def test_a_page_from_another_site_or_port_cannot_publish(topic, sidecar, stored):
    own = {"Host": "localhost:9999", "Origin": "http://localhost:9999"}
    sidecar.publish(topic, "own", headers=own).expect(202)

    for origin in "https://site.test", "http://localhost:3000", "null":
        refusal = sidecar.publish(topic, "foreign", headers=own | {"Origin": origin})
        assert "Origin" in refusal.problem(403)
    assert [record.value for record in stored(sidecar)] == [b"own"]


def test_a_listed_name_is_let_in(make_sidecar):
    sidecar = make_sidecar(http={"allowed_hosts": ["outrider.test"]})

    headers = {"Host": "Outrider.test", "Origin": "https://outrider.test"}
    sidecar.get("/v1/status", headers).expect(200)
    sidecar.get("/v1/status", {"Host": "other.test"}).problem(403)


def test_the_token_guards_the_api_and_not_the_probes(topic, make_sidecar, stored):
    sidecar = make_sidecar(token=f"{TOKEN}\n")

    for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}:
        refusal = sidecar.publish(topic, "v", headers=headers)
        assert TOKEN not in refusal.problem(401)
        assert refusal.headers["WWW-Authenticate"] == "Bearer"
    sidecar.get("/no/such/path").problem(401)
    assert sidecar.ops.get("/metrics", {"Host": "pod.test"}).status == 200
    sidecar.ops.get("/v1/status").problem(404)

    sidecar.default_headers["Authorization"] = f"Bearer {TOKEN}"
    assert stored(sidecar) == []
    assert TOKEN not in sidecar.log + sidecar.get("/v1/status").text


@pytest.mark.parametrize("token", [None, " "])
def test_it_does_not_start_off_loopback_without_a_token(make_sidecar, token):
    sidecar = make_sidecar(start=False, listen="0.0.0.0:0", token=token)

    result = outrider("run", "--config", sidecar.config_path)

    assert result.returncode != 0 and "token" in result.stderr


def test_it_listens_on_ipv6(make_sidecar):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    sidecar = make_sidecar(start=False, listen="[::1]:0")
    sidecar.launch()

    port = sidecar.wait_for_log(r"listening on \[::1\]:(\d+)\n")[1]
    with socket.create_connection(("::1", int(port))) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: [::1]\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"


@pytest.fixture
def socket_path(tmp_path_factory):
    """Short enough for a socket's address."""
    return tmp_path_factory.mktemp("s") / "api"


def test_a_unix_socket_outlives_a_kill_and_goes_with_a_stop(topic, make_sidecar, socket_path):
    sidecar = make_sidecar(listen=f"unix:{socket_path}")
    sidecar.publish(topic, "v", headers={"Host": "any-name"}).expect(202)

    sidecar.kill()
    assert socket_path.exists()
    sidecar.start().publish(topic, "v").expect(202)

    sidecar.stop()
    assert not socket_path.exists()


def test_an_address_in_use_is_not_taken_over(make_sidecar, socket_path):
    for listen in f"unix:{socket_path}", "127.0.0.1:0":
        address = make_sidecar(listen=listen).address
        second = make_sidecar(start=False, listen=address)

        result = outrider("run", "--config", second.config_path)

        assert result.returncode != 0 and f"{address}: Address already in use" in result.stderr
        assert Client(address).raw(b"GET /healthz HTTP/1.0\r\n\r\n").status == 200


def test_a_file_that_is_no_socket_is_left_alone(make_sidecar, socket_path):
    socket_path.write_text("precious")
    sidecar = make_sidecar(start=False, listen=f"unix:{socket_path}")

    assert outrider("run", "--config", sidecar.config_path).returncode != 0
    assert socket_path.read_text() == "precious"
