"""What the tests of subscriptions share."""

from collections import defaultdict
from itertools import pairwise

from harness import Record, wait_until

QUICK = {"delay": "10ms", "max_delay": "50ms"}
PROTOCOLS = {"eager": "range", "cooperative": "cooperative-sticky"}


def subscription(topic, app=None, **settings):
    """The `subscriptions` setting for one named "s", pushed to `app` or else pulled."""
    return [{"name": "s", "topics": [topic], **({"push": app.url} if app else {}), **settings}]


def numbered(count, keys=0, start=0, **fields):
    """Records whose values are their numbers, and whose keys take turns."""
    return [
        Record(str(n), f"k{n % keys}" if keys else None, **fields)
        for n in range(start, start + count)
    ]


def numbers(calls):
    return [int(call.body) for call in calls]


def state(sidecar):
    return sidecar.get("/v1/subscriptions/s").expect(200)


def wait_for(sidecar, **wanted):
    wait_until(lambda: wanted.items() <= state(sidecar).items(), f"the state {wanted}")


def wait_for_partitions(sidecar, count):
    wait_until(lambda: len(state(sidecar)["partitions"]) == count, f"{count} partitions")


def wait_for_commit(kafka, sidecar, topic):
    group = state(sidecar)["group"]
    wait_until(lambda: kafka.lag(group, topic) == 0, "the commit to reach the end")


def assert_one_at_a_time_in_order(calls, lane):
    lanes = defaultdict(list)
    for call in calls:
        lanes[lane(call)].append(call)
    for members in lanes.values():
        for earlier, later in pairwise(members):
            assert earlier.ended <= later.started and earlier.offset <= later.offset
