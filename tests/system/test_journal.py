"""The journal's files: torn and damaged ones, and folders that must be refused."""

import shutil
import stat

import pytest

from harness import outrider, wait_until

VALUES = [b"message-%04d-" % number + b"x" * 500 for number in range(300)]


@pytest.fixture
def crashed(make_sidecar, link, topic):
    """A killed sidecar whose journal holds VALUES, one write each. Kafka is back."""
    link.cut()
    sidecar = make_sidecar(brokers=link.address)
    for value in VALUES:
        sidecar.publish(topic, value, key="k").expect(202)
    sidecar.kill()
    link.heal()
    return sidecar


def find(sidecar, pattern, value):
    """The file that holds the start of `value`, and where."""
    start = value[:13]
    (file,) = (path for path in sidecar.journal_path.glob(pattern) if start in path.read_bytes())
    return file, file.read_bytes().index(start)


def garble(file, at):
    with file.open("r+b") as stream:
        stream.seek(at)
        stream.write(b"??")


def cut(file, at):
    with file.open("r+b") as stream:
        stream.truncate(at)


def assert_no_alarm(sidecar):
    assert "damage" not in sidecar.status()["journal"]
    assert sidecar.metric("outrider_journal_damaged") == 0
    assert "was damaged" not in sidecar.log_of_this_run


def assert_alarm(sidecar):
    (copy,) = sidecar.journal_path.glob("damaged-*")
    assert sidecar.status()["journal"]["damage"]["copy"] == str(copy)
    assert sidecar.metric("outrider_journal_damaged") == 1
    assert str(copy) in sidecar.log_of_this_run
    return copy


def assert_only_neighbours_are_lost(sidecar, arrived, damaged):
    lost = set(VALUES) - set(arrived)
    assert arrived == [value for value in VALUES if value not in lost]
    assert damaged in lost
    assert sum(map(len, lost)) <= 32 * 1024
    assert sidecar.metric("outrider_journal_lost_messages_total") == len(lost)


@pytest.mark.parametrize("tear", [cut, garble])
def test_a_torn_last_write_recovers_by_itself(crashed, stored, tear):
    tear(*find(crashed, "db/*.log", VALUES[-1]))
    crashed.start()
    assert [record.value for record in stored(crashed)] == VALUES[:-1]
    assert_no_alarm(crashed)


def test_damage_further_back_is_reported_until_its_copy_is_removed(crashed, stored):
    log, at = find(crashed, "db/*.log", VALUES[100])
    garble(log, at)
    as_damaged = log.read_bytes()
    crashed.start()

    copy = assert_alarm(crashed)
    assert (copy / log.name).read_bytes() == as_damaged
    arrived = [record.value for record in stored(crashed)]
    assert_only_neighbours_are_lost(crashed, arrived, VALUES[100])

    crashed.restart()
    assert_alarm(crashed)
    shutil.rmtree(copy)
    assert crashed.metric("outrider_journal_damaged") == 0
    crashed.restart()
    assert_no_alarm(crashed)


def test_a_log_cut_in_the_middle_is_reported(crashed, stored):
    cut(*find(crashed, "db/*.log", VALUES[100]))
    crashed.start()
    assert_alarm(crashed)
    assert [record.value for record in stored(crashed)] == VALUES[:100]


def test_damage_that_a_read_finds_does_not_hold_up_the_backlog(crashed, link, stored):
    link.cut()
    crashed.start()  # This moves the log's records to a table file.
    crashed.kill()
    link.heal()
    garble(*find(crashed, "db/*.sst", VALUES[150]))

    crashed.start()
    crashed.wait_until_drained()
    wait_until(lambda: crashed.status()["journal"]["state"] == "ok", "the journal to recover")
    assert_alarm(crashed)
    arrived = [record.value for record in stored(crashed)]
    assert_only_neighbours_are_lost(crashed, arrived, VALUES[150])


def test_a_second_process_is_refused_and_the_first_goes_on(sidecar, topic):
    second = outrider("run", "--config", sidecar.config_path)
    assert second.returncode == 1
    assert f"{sidecar.journal_path}: it is in use by another process" in second.stderr
    sidecar.publish(topic, "still here", confirm="kafka").expect(200)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_newer_format_is_refused_and_left_untouched(sidecar):
    sidecar.stop()
    assert (sidecar.journal_path / "FORMAT").read_text() == "outrider journal 1\n"
    (sidecar.journal_path / "FORMAT").write_text("outrider journal 2\n")
    before = contents(sidecar.journal_path)

    result = outrider("run", "--config", sidecar.config_path)
    assert result.returncode == 1
    assert "format 2, which is newer" in result.stderr
    assert contents(sidecar.journal_path) == before


def test_a_folder_with_other_files_is_refused_and_left_untouched(make_sidecar):
    sidecar = make_sidecar(start=False)
    sidecar.journal_path.mkdir()
    (sidecar.journal_path / "notes.txt").write_text("mine")

    result = outrider("run", "--config", sidecar.config_path)
    assert result.returncode == 1
    assert "notes.txt" in result.stderr
    assert "journal.path" in result.stderr
    assert contents(sidecar.journal_path) == {sidecar.journal_path / "notes.txt": b"mine"}


def test_the_journal_is_private_to_its_user(sidecar):
    for path in [sidecar.journal_path, *sidecar.journal_path.iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
