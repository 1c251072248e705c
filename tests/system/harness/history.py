"""What was published, and what arrived, in forms that compare."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from .cluster import Data, Record
from .sidecar import Sidecar


def values(records: Iterable[Record]) -> list[Data]:
    return [record.value for record in records]


def publish_series(
    sidecar: Sidecar, topic: str, *, keys: int, each: int, start: int = 0
) -> dict[Data, list[Data]]:
    """Publishes `each` counting values under each key, the keys in parallel.

    Returns every key's values counted from 0, so a series may be continued with `start`.
    """

    def publish(key: bytes) -> None:
        for number in range(start, start + each):
            sidecar.publish(topic, b"%d" % number, key).expect(202)

    names = [b"key-%d" % number for number in range(keys)]
    with ThreadPoolExecutor(min(keys, 32)) as pool:
        list(pool.map(publish, names))
    return {key: [b"%d" % number for number in range(start + each)] for key in names}


def first_appearances(records: Iterable[Record]) -> dict[Data, list[Data]]:
    """Each key's values in order, without resends. A resend must equal its original."""
    originals: dict[str, tuple[object, ...]] = {}
    by_key: dict[Data, list[Data]] = {}
    for record in records:
        content = (record.key, record.value, record.headers, record.partition, record.timestamp)
        if record.id not in originals:
            originals[record.id] = content
            by_key.setdefault(record.key, []).append(record.value)
        assert originals[record.id] == content, f"{record} differs from its first appearance"
    return by_key
