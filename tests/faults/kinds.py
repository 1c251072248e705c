"""The faults of sidecars, disks, clocks, networks and brokers."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from email.utils import parsedate_to_datetime

from harness import Link

from .nemesis import Kind, NeverFiredError, Strike
from .pod import Pod
from .world import SESSION_TIMEOUT_S


def _mortal(pod: Pod) -> int:
    return pod.role.mortality


def _durable(pod: Pod) -> int:
    return pod.role.durable


def kill(strike: Strike) -> None:
    pod = strike.pod(_mortal)
    with pod.life:
        pod.sidecar.kill()
        strike.lasts(0, 1)
        pod.sidecar.start()


def pause(strike: Strike) -> None:
    pod = strike.pod(lambda pod: _mortal(pod) > 0)
    with pod.life:
        pod.sidecar.freeze()
        strike.lasts(SESSION_TIMEOUT_S + 0.5, SESSION_TIMEOUT_S + 2)
        pod.sidecar.resume()


def leave_and_join(strike: Strike) -> None:
    pod = strike.pod(lambda pod: _mortal(pod) * bool(pod.sidecar.settings.get("subscriptions")))
    with pod.life:
        strike.note("stopping")
        pod.sidecar.stop()
        strike.lasts(0.2, 2)
        pod.sidecar.start()


def lose_volume(strike: Strike) -> None:
    pod = strike.pod(lambda pod: _mortal(pod) * (not _durable(pod)))
    with pod.life:
        pod.sidecar.kill()
        pod.disk.wipe()
        strike.lasts(0, 1)
        pod.sidecar.start()


def lose_power(strike: Strike) -> None:
    pod = strike.pod(lambda pod: _mortal(pod) * _durable(pod))
    with pod.life:
        for path in pod.disk.mapped_for_writing(pod.sidecar.pid):
            strike.world.report.violation("writes that the disk model cannot see", path)
        # With Kafka out of reach, the journal alone holds what was acknowledged last.
        with pod.network.lock:
            if strike.random.random() < 0.7:
                for link in pod.network.links:
                    link.cut()
                strike.lasts(0.1, 0.6)
            _black_out(strike, pod, steps=strike.random.randint(1, 12))
            pod.network.heal()
        if strike.random.random() < 0.3:
            _black_out(strike, pod, steps=strike.random.randint(1, 60), launch=True)
        pod.sidecar.start()


def _black_out(strike: Strike, pod: Pod, *, steps: int, launch: bool = False) -> None:
    """The sidecar dies in the middle of its work on the disk, or with `launch` of its recovery."""
    pod.disk.controls.steps_to_live = steps
    if launch:
        pod.sidecar.launch()
    deadline = time.monotonic() + 1
    while pod.sidecar.running and time.monotonic() < deadline:
        time.sleep(0.005)
    pod.sidecar.signal(signal.SIGKILL)
    status = pod.sidecar.wait()
    pod.disk.controls.steps_to_live = 0
    assert status == -signal.SIGKILL, f"{pod.name} had exited with status {status}"
    changes = pod.disk.lose_power(strike.random)
    strike.note(f"dark, {changes} files or names changed")
    strike.world.report.count("power losses", "files or names changed", changes)
    strike.world.report.count("power losses", "repeated during recovery", launch)


def _disturb_disk(strike: Strike, controls: Mapping[str, int]) -> None:
    pod = strike.pod(_durable)
    with pod.disk_lock:
        hits = pod.disk.controls.hits
        for name, value in controls.items():
            setattr(pod.disk.controls, name, value)
        try:
            strike.note(f"{controls}")
            strike.fires(lambda: pod.disk.controls.hits > hits)
            strike.lasts(0, 2)
        finally:
            for name in reversed(list(controls)):
                setattr(pod.disk.controls, name, 0)


def fill_disk(strike: Strike) -> None:
    free_bytes = strike.random.choice([0, strike.random.randrange(4096)])
    hidden = strike.random.randint(0, 1)
    _disturb_disk(strike, {"free_bytes": free_bytes, "hides_full": hidden, "full": 1})


def fail_syncs(strike: Strike) -> None:
    _disturb_disk(strike, {"fails_syncs": 1})


def slow_syncs(strike: Strike) -> None:
    _disturb_disk(strike, {"sync_delay_ms": strike.random.randint(50, 500)})


def jump_clock(strike: Strike) -> None:
    pod = strike.pod()
    days = strike.random.choice([-1, 1])

    def seen() -> bool:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            client = pod.client()
            stack.callback(client.disconnect)
            date = client.get("/v1/status").headers["Date"]
            return abs(parsedate_to_datetime(date).timestamp() - time.time()) > 12 * 3600
        return False

    with pod.clock_lock:
        pod.clock.set_date(days_ahead=days)
        try:
            strike.note(f"{days:+} day")
            strike.fires(seen)
            strike.lasts(0.5, 3)
        finally:
            pod.clock.set_date(days_ahead=0)


@contextlib.contextmanager
def _disturbed_links(strike: Strike, disturb: Callable[[Link], None]) -> Iterator[Pod]:
    """One of a pod's links, or all."""
    pod = strike.pod()
    with pod.network.lock:
        for link in strike.random.choice(
            [pod.network.links, [strike.random.choice(pod.network.links)]]
        ):
            disturb(link)
        try:
            yield pod
        finally:
            pod.network.heal()


def cut_network(strike: Strike) -> None:
    with _disturbed_links(strike, Link.cut):
        strike.lasts(0.2, SESSION_TIMEOUT_S + 1)


def freeze_network(strike: Strike) -> None:
    with _disturbed_links(strike, Link.freeze):
        strike.lasts(0.2, SESSION_TIMEOUT_S + 1)


def lose_replies_on(links: Sequence[Link], strike: Strike) -> None:
    def lost() -> int:
        return sum(link.lost_confirmations for link in links)

    before = lost()
    for link in links:
        link.lose_confirmations()
    try:
        strike.fires(lambda: lost() > before)
        strike.lasts(0, 0.5)
    finally:
        for link in links:
            link.heal()


def lose_replies(strike: Strike) -> None:
    network = strike.pod().network
    with network.lock:
        lose_replies_on(network.links, strike)


def _disturb_broker(strike: Strike, *, fatally: bool) -> None:
    cluster = strike.world.cluster
    if not cluster.nodes:
        raise NeverFiredError("a borrowed broker must not be disturbed")
    node = strike.random.choice(cluster.nodes)
    strike.name += f" of {node.directory.name}"
    with cluster.lock:
        (node.kill if fatally else node.freeze)()
        strike.lasts(4, 6)
        (node.start if fatally else node.resume)()
        cluster.wait_until_whole()


def kill_broker(strike: Strike) -> None:
    _disturb_broker(strike, fatally=True)


def pause_broker(strike: Strike) -> None:
    _disturb_broker(strike, fatally=False)


POD_FAULTS = (
    Kind("power-loss", 22, lose_power),
    Kind("kill", 5, kill),
    Kind("pause", 3, pause),
    Kind("leave-and-join", 3, leave_and_join, gentle=True),
    Kind("lost-volume", 2, lose_volume),
    Kind("full-disk", 7, fill_disk),
    Kind("failed-sync", 8, fail_syncs),
    Kind("slow-sync", 7, slow_syncs, gentle=True),
    Kind("clock-jump", 7, jump_clock),
    Kind("cut-network", 8, cut_network),
    Kind("frozen-network", 6, freeze_network),
    Kind("lost-reply", 9, lose_replies),
)

BROKER_FAULTS = (
    Kind("broker-kill", 1, kill_broker),
    Kind("broker-pause", 2, pause_broker),
)
