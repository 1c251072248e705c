"""What the tests of the outbox share, besides the fixtures in outbox_fixtures.py."""

from harness import wait_until

MIB = 1 << 20


def state(sidecar):
    return sidecar.status()["outbox"]


def wait_for_state(sidecar, wanted):
    wait_until(lambda: state(sidecar)["state"] == wanted, f"the outbox to be {wanted}")


def series(topic, numbers, keys=5):
    return [(topic, f"k{number % keys}", str(number).encode()) for number in numbers]


def assert_in_order(records, count):
    """All arrived, each key's first in order, and no key ends on a stale value."""
    by_key, last = {}, {record.key: int(record.value) for record in records}
    for record in {record.id: record for record in records}.values():
        by_key.setdefault(record.key, []).append(int(record.value))
    assert sum(map(len, by_key.values())) == count
    for key, numbers in by_key.items():
        assert numbers == sorted(numbers) and last[key] == numbers[-1]
