"""Watches every pod for crashes, false alarms and growing memory."""

import re
from collections import defaultdict
from statistics import median

from harness import SANITIZED
from harness.sidecar import SANITIZER_REPORT

from .pod import Pod
from .world import World

INTERVAL_S = 0.5
LIMIT_MIB = 96  # For a pod that publishes, consumes twice, and indexes dead letters.
GROWTH_MIB = 16
WARM_SAMPLES = 240  # A shorter life is still filling its caches.

DAMAGE = re.compile(r"^.*journal.* is damaged.*$", re.MULTILINE)


class Watch:
    def __init__(self, world: World) -> None:
        self._world = world
        self._rss_mib: dict[tuple[str, int], list[float]] = defaultdict(list)
        self._peak_mib: dict[str, float] = defaultdict(float)

    def run(self) -> None:
        while not self._world.ended.wait(INTERVAL_S):
            for pod in self._world.pods:
                if pod.life.acquire(blocking=False):
                    try:
                        self._sample(pod)
                    finally:
                        pod.life.release()

    def check(self) -> None:
        report = self._world.report
        for pod in self._world.pods:
            log = pod.sidecar.log
            if SANITIZER_REPORT.search(log):
                report.violation("sanitizer report", f"in the log of {pod.name}")
            # No fault touches what was synced.
            if alarm := DAMAGE.search(log):
                report.violation("journal damaged", f"{pod.name}: {alarm[0]}")
        if not SANITIZED:
            self._check_memory()

    def _sample(self, pod: Pod) -> None:
        sidecar = pod.sidecar
        if self._world.ended.is_set():
            return
        if not sidecar.running:
            self._world.report.violation("crash", f"{pod.name} exited with {sidecar.wait()}")
            sidecar.start()
        self._rss_mib[pod.name, sidecar.pid].append(sidecar.rss_mib())
        self._peak_mib[pod.name] = max(self._peak_mib[pod.name], sidecar.peak_rss_mib())

    def _check_memory(self) -> None:
        report = self._world.report
        for name, peak in list(self._peak_mib.items()):
            report.count("peak memory in MiB", name, round(peak))
            if peak > LIMIT_MIB:
                report.violation("memory", f"{name} reached {peak:.0f} MiB")
        for (name, _), samples in list(self._rss_mib.items()):
            if len(samples) >= WARM_SAMPLES:
                early, late = (
                    max(samples[: len(samples) // 2]),
                    median(samples[-WARM_SAMPLES // 4 :]),
                )
                if late > early + GROWTH_MIB:
                    report.violation("memory", f"{name} grew from {early:.0f} to {late:.0f} MiB")
