"""A full quota, a full disk and a failing sync: no crash, no false 2xx, and no restart needed."""

import contextlib
import itertools
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.disk import Disk

MIB = 1024 * 1024


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 24 MiB, mounted in a namespace that ends with the test."""
    point = tmp_path / "disk"
    point.mkdir()
    script = 'mount -t tmpfs -o size=24m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not mount a tmpfs")
        yield Path(f"/proc/{holder.pid}/root{point}")


class Publisher:
    """Publishes numbered values under one key, and remembers which were accepted."""

    def __init__(self, sidecar, topic):
        self.sidecar, self.topic = sidecar, topic
        self.numbers = itertools.count()
        self.accepted = []

    def publish(self):
        value = b"%08d" % next(self.numbers) + b"x" * 30_000
        response = self.sidecar.publish(self.topic, value, key="k")
        if response.status == 202:
            self.accepted.append(value)
        return response

    def fill(self):
        """Returns the reason for the first refusal."""
        while (response := self.publish()).status == 202:
            assert len(self.accepted) < 2000, "nothing was refused"
        assert int(response.headers["Retry-After"]) > 0
        assert self.sidecar.ops.get("/readyz").status == 200
        return response.problem(503)

    def wait_until_accepted(self):
        def accepted():
            response = self.publish()
            assert response.status in {202, 503}, response
            return response.status == 202

        wait_until(accepted, "a publish to be accepted again")


def fill_disk(file):
    with contextlib.suppress(OSError), file.open("ab", buffering=0) as stream:
        while True:
            stream.write(bytes(4096))


def size_of(folder):
    total = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def test_a_full_quota_refuses_until_kafka_has_taken_the_backlog(
    make_sidecar, kafka, link, topic, stored
):
    link.cut()
    sidecar = make_sidecar(brokers=link.address, journal={"max_size": "8MiB"})
    publisher = Publisher(sidecar, topic)
    assert "journal.max_size" in publisher.fill()
    assert 6 * MIB < sum(map(len, publisher.accepted)) < 8 * MIB
    sidecar.publish(kafka.create_topic(), "another topic still has room").expect(202)

    link.heal()
    publisher.wait_until_accepted()
    assert [record.value for record in stored(sidecar)] == publisher.accepted
    wait_until(lambda: size_of(sidecar.journal_path / "db") < MIB, "the files to shrink")


@pytest.mark.parametrize("to_the_brim", [False, True], ids=["alone", "with others"])
def test_a_backlog_that_fills_the_disk_drains_and_frees_it(
    small_disk, make_sidecar, link, topic, stored, to_the_brim
):
    link.cut()
    sidecar = make_sidecar(brokers=link.address, journal={"path": str(small_disk / "journal")})
    publisher = Publisher(sidecar, topic)
    assert "disk is full" in publisher.fill()
    assert sum(map(len, publisher.accepted)) > 8 * MIB
    if to_the_brim:
        fill_disk(small_disk / "filler")

    link.heal()
    sidecar.wait_until_drained()
    publisher.wait_until_accepted()
    assert [record.value for record in stored(sidecar)] == publisher.accepted
    wait_until(lambda: size_of(sidecar.journal_path / "db") < MIB, "the files to shrink")
    assert sidecar.metric("outrider_journal_damaged") == 0


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_a_disk_that_others_filled_still_drains(
    small_disk, make_sidecar, kafka, link, topic, stored, restart
):
    link.cut()
    sidecar = make_sidecar(brokers=link.address, journal={"path": str(small_disk / "journal")})
    publisher = Publisher(sidecar, topic)
    for _ in range(50):
        publisher.publish().expect(202)
    fill_disk(small_disk / "filler")
    if restart:
        sidecar.kill()
        (sidecar.journal_path / "ballast").unlink(missing_ok=True)
        fill_disk(small_disk / "filler")
        sidecar.start()
    assert "disk is full" in publisher.fill()
    assert sidecar.status()["journal"]["state"] == "disk_full"
    assert sidecar.metric("outrider_journal_writable") == 0

    link.heal()
    sidecar.wait_until_drained()
    assert kafka.count(topic) == len(publisher.accepted)
    (small_disk / "filler").unlink()
    publisher.wait_until_accepted()
    assert [record.value for record in stored(sidecar)] == publisher.accepted
    assert (sidecar.journal_path / "ballast").exists()
    assert sidecar.metric("outrider_journal_damaged") == 0


def test_a_failed_sync_answers_500_and_its_retry_makes_one_message(
    make_sidecar, topic, stored, tmp_path
):
    disk = Disk(tmp_path)
    sidecar = make_sidecar(env=disk.env, journal={"path": str(disk.root / "journal")})

    def publish(value):
        return sidecar.publish(topic, value, key="k", headers={"Idempotency-Key": value})

    publish("before").expect(202)
    sidecar.wait_until_drained()
    # With its deletes written, no sync but the next publish's can be the first to fail.
    sidecar.restart()
    disk.controls.fails_syncs = True
    assert "may or may not be stored" in publish("unknown").problem(500)
    assert "Input/output error" in publish("refused").problem(503)
    assert sidecar.status()["journal"]["state"] == "failing"

    disk.controls.fails_syncs = False
    wait_until(lambda: publish("unknown").status == 202, "the retry to be accepted")
    publish("after").expect(202)
    assert [record.value for record in stored(sidecar)] == [b"before", b"unknown", b"after"]
