"""One run: start, torment, heal, wait, check."""

import contextlib
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import confluent_kafka

from .bank import Transfers
from .brokers import Cluster
from .kinds import BROKER_FAULTS, POD_FAULTS
from .messages import Messages
from .mirror import Mirror
from .nemesis import Kind, torment
from .outbox import Outboxes
from .report import Report
from .watch import Watch
from .workload import Workload
from .world import Options, Sabotage, World

WORKLOADS: Mapping[str, type[Workload]] = {
    "messages": Messages,
    "mirror": Mirror,
    "bank": Transfers,
    "outbox": Outboxes,
}

PROGRESS_INTERVAL_S = 10


def all_kinds(workloads: Sequence[str]) -> list[Kind]:
    own = (kind for name in workloads for kind in WORKLOADS[name].faults)
    return [*POD_FAULTS, *BROKER_FAULTS, *own]


def run(directory: Path, cluster: Cluster, options: Options) -> Report:
    kinds = [kind for kind in all_kinds(options.workloads) if _wanted(kind, options, cluster)]
    calm = options.faults == 0 or all(kind.gentle for kind in kinds)
    world = World(directory, cluster, options, calm=calm)
    workloads: list[Workload] = []
    try:
        for name in options.workloads:
            workloads.append(WORKLOADS[name](world))
        world.workloads += workloads
        _exercise(world, workloads, kinds)
    except (Exception, KeyboardInterrupt):
        world.report.violation("unexpected error", traceback.format_exc())
    finally:
        world.ended.set()
        for pod in world.pods:
            with pod.life:
                pod.close()
        for workload in workloads:
            if world.report.violations:
                workload.save_history()
            workload.close()
    return world.report


def _wanted(kind: Kind, options: Options, cluster: Cluster) -> bool:
    if options.kinds:
        return kind.name in options.kinds
    return bool(cluster.nodes) or kind not in BROKER_FAULTS


def _exercise(world: World, workloads: Sequence[Workload], kinds: Sequence[Kind]) -> None:
    for pod in world.pods:
        if world.options.sabotage is Sabotage.DUD_FAULT:
            pod.sidecar.env["LD_PRELOAD"] = pod.clock.env["LD_PRELOAD"]
        pod.sidecar.start()
        pod.disk.controls.skips_syncs = world.options.sabotage is Sabotage.SKIP_SYNCS
    watch = Watch(world)
    world.spawn(watch.run)
    world.spawn(lambda: _show_progress(world, workloads))
    for workload in workloads:
        workload.start()
    torment(world, kinds)
    _announce(world, "all faults have healed")
    for workload in workloads:
        workload.finish()
    _settle(world, lambda: sum(workload.remaining() for workload in workloads))
    _announce(world, "checking")
    for workload in workloads:
        workload.check()
    watch.check()


def _settle(world: World, remaining: Callable[[], int]) -> None:
    least: int | None = None
    deadline = time.monotonic() + world.options.patience_s
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, confluent_kafka.KafkaException):
            if (left := remaining()) == 0:
                return
            if least is None or left < least:
                least, deadline = left, time.monotonic() + world.options.patience_s
        time.sleep(0.2)
    world.report.violation("no progress after healing", f"stuck with {least} to go")
    for pod in world.pods:
        (pod.sidecar.directory / "status.json").write_bytes(pod.sidecar.get("/v1/status").body)


def _announce(world: World, words: str) -> None:
    world.note(words)
    print(
        f"{time.time() - world.began:5.0f} s  {world.directory.name}: {words}\n", end="", flush=True
    )


def _show_progress(world: World, workloads: Sequence[Workload]) -> None:
    while not world.ended.wait(PROGRESS_INTERVAL_S):
        parts = [f"faults {world.report.figures('faults').total()}/{world.options.faults}"]
        parts += (workload.progress() for workload in workloads)
        parts += (f"VIOLATED: {check}" for check in list(world.report.violations))
        _announce(world, "; ".join(parts))
