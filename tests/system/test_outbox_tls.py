"""TLS between the outbox relay and its database."""

import re
import shutil
import subprocess

import pytest

from harness import outrider, wait_until
from harness.database import PASSWORD
from relaying import assert_in_order, series, state

pytest_plugins = ["outbox_fixtures"]


@pytest.fixture
def files(server):
    """Two authorities. The first vouches for a client, and for the server as 127.0.0.1 only."""
    folder = server.directory / "tls"
    folder.mkdir()
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "",
        "other-ca": "",
        "server": f"{signed} -addext subjectAltName=IP:127.0.0.1",
        "client": signed,
    }.items():
        command = (
            "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    shutil.chown(folder / "server.key", server.directory.stat().st_uid)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def restart(server):
    def with_options(*options):
        server.stop()
        server.start(*options)

    yield with_options
    with_options()


def serving_tls(server, files):
    names = {"ca": "ca.pem", "cert": "server.pem", "key": "server.key"}
    if server.dialect == "mysql":
        return [f"--ssl-{option}={files / name}" for option, name in names.items()]
    logins = files / "pg_hba.conf"
    logins.write_text(
        "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca\n"
    )
    paths = [f"--ssl-{option}-file={files / name}" for option, name in names.items()]
    return ["--ssl=on", f"--hba-file={logins}", *paths]


def verifying_url(outbox, files, authority="ca", address=None):
    ca, client = files / f"{authority}.pem", files / "client"
    query = f"ssl-ca={ca}&ssl-cert={client}.pem&ssl-key={client}.key"
    if outbox.server.dialect == "postgresql":
        query = f"sslmode=verify-full&sslrootcert={ca}&sslcert={client}.pem&sslkey={client}.key"
    return f"{outbox.url(address)}?{query}"


def test_rows_wait_until_the_server_proves_who_it_is(
    kafka, topic, server, outbox, files, restart, make_relay, make_sidecar
):
    def assert_refused(url, words):
        relay = make_relay("connecting", {"url": url})
        assert re.search(words, wait_until(lambda: state(relay)["error"], "the refusal"))
        check = outrider("check", "--config", relay.config_path)
        assert check.returncode == 1 and re.search(words, check.stdout), check.stdout
        relay.stop()
        assert PASSWORD not in relay.log + check.stdout
        assert (outbox.count(), kafka.count(topic)) == (10, 0)

    def assert_default_url_works():
        sidecar = make_sidecar(start=False, outbox=outbox.settings())
        check = outrider("check", "--config", sidecar.config_path)
        assert check.returncode == 0, check.stdout

    outbox.insert(series(topic, range(10)))
    good = verifying_url(outbox, files)
    restart(server.without_tls)
    assert_refused(good, "server does not support")
    assert_default_url_works()  # MySQL takes this first login only if the password is encrypted.

    restart(*serving_tls(server, files))
    if server.dialect == "mysql":
        outbox.execute(f"ALTER USER {outbox.user} REQUIRE SSL")
        assert_default_url_works()
        outbox.execute(f"ALTER USER {outbox.user} REQUIRE X509")
    assert_refused(verifying_url(outbox, files, "other-ca"), "certificate verify failed|in ssl-ca")
    by_name = verifying_url(outbox, files, address=f"localhost:{server.port.number}")
    assert_refused(by_name, 'host name "localhost"')
    assert_refused(outbox.url(), "client certificate|Access denied")

    make_relay(outbox_settings={"url": good})
    outbox.wait_for_count(0)
    outbox.insert(series(topic, range(10, 20)))
    outbox.wait_for_count(0)
    assert_in_order(kafka.read(topic), 20)
