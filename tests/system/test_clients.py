"""The thin clients: publish, status and dead-letters."""

import json
import os
import pty
import subprocess

import pytest

from dead_letter_support import ids, reject, subscription
from harness import Record, outrider, wait_until
from harness.sidecar import BINARY

CONTROLS = "\x1b[2J\x07\x7f\u009b"
EXACT = '{"id":590518626939830271,"big":18446744073709551616,"price":1.10,"far":1e400}'


def call(sidecar, *words, stdin="", status=0):
    result = outrider(*words, *sidecar.client_options, stdin=stdin)
    assert result.returncode == status, result.stderr
    return result


def is_printable(text):
    return all(line.isprintable() for line in text.split("\n"))


@pytest.fixture
def failing(kafka, topic, app, make_sidecar):
    """Makes a sidecar with a dead letter for each record, whose error is its key."""

    def make(records):
        app.answer = lambda call: reject(call.key or "")
        sidecar = make_sidecar(subscriptions=[subscription(topic, app, breaker=False)])
        kafka.produce(topic, records)
        sidecar.wait_for_dead_letters(len(records))
        return sidecar

    return make


def test_one_message_is_published_byte_for_byte(kafka, topic, make_sidecar, tmp_path):
    sidecar = make_sidecar(token="secret")
    (file := tmp_path / "value").write_bytes(b"\x00\xff\r\n")
    options = ["--key", "a+b %ü", "--header", "x=1,2", "--header", "flag", "--partition", "0"]
    first = call(sidecar, "publish", topic, EXACT, *options, "--idempotency-key", "once")
    again = call(sidecar, "publish", topic, EXACT, *options, "--idempotency-key", "once")
    call(sidecar, "publish", topic, "--file", file, "--partition", "0")
    last = call(sidecar, "publish", topic, "--tombstone", "--partition=0", "--confirm", "--json")

    records = kafka.read(topic, 3)
    assert [record.value for record in records] == [EXACT.encode(), b"\x00\xff\r\n", None]
    assert records[0].key == "a+b %ü".encode()
    assert dict(records[0].headers) == {
        "x": b"1,2",
        "flag": None,
        "outrider-id": first.stdout.strip().encode(),
    }
    assert again.stdout == first.stdout
    assert json.loads(last.stdout)["offset"] == 2


def test_lines_are_published_in_order_however_they_were_saved(kafka, topic, make_sidecar):
    sidecar = make_sidecar(limits={"batch_messages": 700})
    values = [EXACT, *(f" {number}:{'x' * 100}" for number in range(3000))]
    text = "\ufeff" + "\r\n\r\n".join(f"k:{value}" for value in values)

    result = call(sidecar, "publish", topic, "--key-separator", ":", stdin=text)

    assert result.stdout == "3001 published\n"
    records = kafka.read(topic, len(values))
    assert [(r.key, r.value.decode()) for r in records] == [(b"k", value) for value in values]


def test_a_line_is_published_before_the_input_ends(kafka, topic, sidecar):
    command = [BINARY, "publish", topic, "--json", *sidecar.client_options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cli:
        cli.stdin.write(b"early\nla")
        assert len(json.loads(cli.stdout.readline())["ids"]) == 1
        cli.communicate(b"te")
    assert cli.returncode == 0
    assert sorted(record.value for record in kafka.read(topic, 2)) == [b"early", b"late"]


@pytest.mark.parametrize(
    ("line", "status"), [("k:" + "x" * 3000, 1), ("no key", 2)], ids=["large", "keyless"]
)
def test_a_bad_line_is_named_and_only_those_before_it_are_sent(topic, make_sidecar, line, status):
    sidecar = make_sidecar(limits={"message_size": 2000})
    text = f"k:1\n\nk:2\n{line}\nk:3\n"

    result = call(sidecar, "publish", topic, "--key-separator=:", stdin=text, status=status)

    assert "2 published; stopped at line 4" in result.stderr
    assert sidecar.status()["publish"]["accepted"] == 2


def test_lines_that_kafka_refuses_fail_a_confirmed_publish(topic, sidecar):
    result = call(sidecar, "publish", topic, "--confirm", "--partition=99", stdin="a\n", status=1)
    assert "Kafka refused 1 of 1" in result.stderr


def test_status_shows_each_part_and_fails_without_a_sidecar(topic, app, make_sidecar):
    sidecar = make_sidecar(subscriptions=[subscription(topic, app, name="orders")])
    table = [line.split() for line in call(sidecar, "status").stdout.splitlines()]

    assert ["App", sidecar.app] in table and ["Journal", "ok"] in table
    assert ["orders", "push", "running"] in [row[:3] for row in table]
    assert json.loads(call(sidecar, "status", "--json").stdout)["app"] == sidecar.app
    sidecar.stop()
    assert "is it running" in call(sidecar, "status", status=1).stderr


def test_a_letter_keeps_its_numbers_and_sends_no_controls_to_the_terminal(failing):
    sidecar = failing(
        [Record(EXACT, key="exact"), Record(CONTROLS, key=CONTROLS, headers=[(CONTROLS, CONTROLS)])]
    )
    (exact,), (wild,) = ids(sidecar, key="exact"), ids(sidecar, key=CONTROLS)

    for form in ([], ["--json"]):
        assert EXACT in call(sidecar, "dead-letters", "show", exact, *form).stdout
        for words in (["list"], ["summary"], ["show", wild]):
            assert is_printable(call(sidecar, "dead-letters", *words, *form).stdout)
    assert r"\x1b[2J" in call(sidecar, "dead-letters", "show", wild).stdout
    shown = json.loads(call(sidecar, "dead-letters", "show", wild, "--json").stdout)
    assert shown["message"]["text"] == CONTROLS
    assert call(sidecar, "dead-letters", "show", wild, "--value").stdout == CONTROLS

    first = call(sidecar, "dead-letters", "list", "--limit", "1")
    second = call(sidecar, "dead-letters", "list", "--cursor", first.stderr.split()[-1])
    assert {page.stdout.splitlines()[1][:32] for page in (first, second)} == {exact, wild}


def test_letters_are_resolved_singly_and_by_filter(failing, app):
    sidecar = failing([Record("v", key=key) for key in ["a b", "a b", "c", "d", "e"]])
    letters = ["dead-letters"]

    assert "2 dead letters" in call(sidecar, *letters, "discard", "--key=a b", status=2).stderr
    counted = call(sidecar, *letters, "discard", "--all", "--dry-run", "--yes", "--json")
    assert json.loads(counted.stdout)["matched"] == 5
    failed = call(sidecar, *letters, "replay", "--key=a b", "--yes", status=1)
    assert failed.stdout == "0 of 2 replayed, 2 failed, 0 skipped\n"

    app.answer = lambda call: 200
    assert "2 of 2 replayed" in call(sidecar, *letters, "replay", "--key=a b", "--yes").stdout
    call(sidecar, *letters, "replay", *ids(sidecar, key="c"))
    (gone,) = ids(sidecar, key="d")
    call(sidecar, *letters, "discard", gone)
    call(sidecar, *letters, "show", gone, status=1)
    wait_until(lambda: ids(sidecar) == ids(sidecar, key="e"), "one letter to be left")


def test_a_person_at_a_terminal_is_asked_first(failing):
    sidecar = failing(["v"])
    command = [BINARY, "dead-letters", "discard", "--all", *sidecar.client_options]
    keyboard, terminal = pty.openpty()

    for typed, status, left in [(b"\n", 1, 1), (b"Y\n", 0, 0)]:
        os.write(keyboard, typed)
        result = subprocess.run(command, stdin=terminal, capture_output=True, check=False)
        assert b"discard 1 dead letters?" in result.stderr
        assert (result.returncode, len(ids(sidecar))) == (status, left)
    os.close(keyboard)
    os.close(terminal)


def test_a_wrong_command_line_exits_with_2_and_says_why(sidecar):
    for words, reason in [
        ("publish", "takes a topic"),
        ("publish a/b v", "topic"),
        ("publish t v --tombstone", "only one of"),
        ("publish t --file /nowhere", "cannot open"),
        ("publish t v --delay soon", "soon"),
        ("publish t --idempotency-key k", "one message"),
        ("dead-letters", "dead-letters replay"),
        ("dead-letters show", "one ID"),
        ("dead-letters list --since never", "since"),
        ("dead-letters discard --yes", "or --all"),
        ("dead-letters discard 1 --dry-run", "without filters"),
    ]:
        assert reason in call(sidecar, *words.split(), status=2).stderr, words
