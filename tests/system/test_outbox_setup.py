"""The outbox's table, its check, and the examples."""

import contextlib
import json
import os
import re
import subprocess
import time

import pytest

from harness import ROOT, Port, outrider
from harness.database import PASSWORD, Outbox, run
from relaying import state

pytest_plugins = ["outbox_fixtures"]


def test_tables_of_any_name_have_their_own_locks_and_ids(
    kafka, server, outbox, make_relay, make_sidecar
):
    topic = kafka.create_topic(config={"retention.ms": -1})
    odd = Outbox(server, "Out \"box`'; --")
    make_relay()
    make_sidecar(outbox=odd.settings(url=odd.url(password="wrong"), password=PASSWORD))
    for each in outbox, odd:
        each.execute(
            f"INSERT INTO {each.table} (topic, payload, created_at) "
            f"VALUES ('{topic}', 'same', '2020-01-02 03:04:05.678')"
        )
        each.wait_for_count(0)
    first, second = kafka.read(topic)
    assert first.id != second.id and first.timestamp == second.timestamp


def test_payloads_may_be_kept_as_json(kafka, topic, server, outbox, make_relay):
    outbox.execute("ALTER TABLE outbox DROP COLUMN payload")
    kind = "jsonb" if server.dialect == "postgresql" else "json"
    outbox.execute(f"ALTER TABLE outbox ADD COLUMN payload {kind}")
    outbox.insert([(topic, "k", '{"é": 1}')])
    make_relay()
    assert kafka.read(topic, 1)[0].value == '{"é": 1}'.encode()


def test_check_tells_what_the_database_lacks(server, outbox, make_sidecar):
    def check(**changes):
        sidecar = make_sidecar(start=False, outbox=outbox.settings(**changes))
        result = outrider("check", "--config", sidecar.config_path)
        assert "hunter2" not in result.stdout + result.stderr
        return result.returncode, re.search(r".*outbox.*", result.stdout + result.stderr)[0]

    assert check() == (0, "ok      outbox table outbox: can be read and deleted from")
    for changes, status, words in [
        ({"url": outbox.url(password="hunter2-wrong")}, 1, "authentication failed|Access denied"),
        ({"url": outbox.url(password="a@hunter2/b")}, 2, "%40"),
        ({"url": outbox.url(password="hunter2%zz")}, 2, "%25"),
        ({"url": outbox.url() + "?pool=5"}, 2, "parameters"),
        ({"url": "sqlite://hunter2"}, 2, "postgresql://"),
        ({"table": "absent"}, 1, "absent"),
        ({"table": "a.b.c"}, 2, "SCHEMA.TABLE"),
    ]:
        found_status, line = check(**changes)
        assert found_status == status and re.search(words, line), line
    if server.dialect == "postgresql":
        outbox.execute("DROP TRIGGER outrider_notify ON outbox")
        assert "lacks the trigger" in check()[1]
        down = Port()  # Like the IPv6 address of a name whose server listens only on IPv4.
        both = outbox.url(f"{down.address},{server.port.address}", "hunter2-wrong")
        assert re.search("refused.*authentication failed", check(url=both)[1])
        down.release()
    else:
        for demand in ("ssl-mode=VERIFY_IDENTITY", "ssl-ca=ca.pem", "SSL-CA=ca.pem"):
            assert check(url=f"{outbox.url()}?{demand}")[0] == 1
        assert check(url=outbox.url() + "?ssl-mode=disabled&ssl-ca=ca.pem")[0] == 0
    outbox.execute(f"REVOKE DELETE ON outbox FROM {outbox.user}")
    assert re.match("FAILED.*denied", check()[1])


def test_the_sql_example_publishes_its_order(kafka, topic, server, outbox, make_relay):
    example = (ROOT / "examples" / "outbox" / f"{server.dialect}.sql").read_text()
    make_relay()
    with contextlib.closing(outbox.connect()) as connection:
        for statement in example.replace("'orders'", f"'{topic}'").split(";\n")[:-1]:
            run(connection, statement)
    (record,) = kafka.read(topic, 1)
    assert (record.key, json.loads(record.value)) == (b"o-17", {"id": "o-17", "total": 19.99})


def test_the_rails_example_publishes_its_order(kafka, topic, server, outbox, make_relay):
    outbox.execute("DROP TABLE outbox")
    scheme, grant, gem = "mysql2", f"GRANT ALL ON {outbox.name}.* TO {outbox.user}", "mysql2"
    if server.dialect == "postgresql":
        outbox.execute("DROP FUNCTION outrider_notify")
        scheme, grant, gem = "postgresql", f"GRANT ALL ON SCHEMA public TO {outbox.user}", "pg"
    probe = f"ruby -r{gem} -ractive_record/version -e0"
    if subprocess.run(probe, shell=True, check=False).returncode != 0:
        pytest.skip("Active Record is not installed")
    outbox.execute(grant)
    relay = make_relay("connecting")
    url = outbox.url().replace(server.dialect, scheme, 1)
    env = {**os.environ, "DATABASE_URL": url, "TOPIC": topic}
    subprocess.run(["ruby", ROOT / "examples" / "outbox" / "rails.rb"], env=env, check=True)
    outbox.wait_for_count(0)
    (record,) = kafka.read(topic)
    assert (record.key, json.loads(record.value)) == (b"1", {"id": 1, "total": 1999})
    assert record.user_headers == [("content-type", b"application/json")]
    assert abs(record.timestamp / 1000 - time.time()) < 600
    assert "ok      outbox" in outrider("check", "--config", relay.config_path).stdout


def test_dev_mode_leaves_a_database_elsewhere_alone(make_sidecar):
    # Three ports for one host are wrong for libpq, so nothing is dialled even if this fails.
    url = "postgresql:///shop?host=elsewhere&port=1,2,3"
    assert state(make_sidecar(command=["dev"], outbox={"url": url})) is None


def test_the_schema_follows_the_url():
    assert (
        "AUTO_INCREMENT" in outrider("outbox", "schema", "--set", "outbox.url=mysql2:///a").stdout
    )
    assert "NOTIFY" in outrider("outbox", "schema").stdout
    assert outrider("outbox", "schema", "--dialect", "oracle").returncode == 2
