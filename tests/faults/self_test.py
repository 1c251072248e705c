"""Shows that the harness passes a sound run, and fails an unsound one for the right reason."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .brokers import Cluster
from .report import Report
from .run import run
from .world import Options, Sabotage

BRIEF = Options(seed=1, seconds=2, messages=500, faults=0)


@dataclass(frozen=True)
class Trial:
    options: Options
    must_violate: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.options.sabotage.value if self.options.sabotage else "calm"

    def agrees_with(self, report: Report) -> bool:
        if not self.must_violate:
            return not report.violations
        return all(check in report.violations for check in self.must_violate)


TRIALS = (
    Trial(replace(BRIEF, faults=3, kinds=("leave-and-join", "slow-sync"))),
    Trial(replace(BRIEF, sabotage=Sabotage.SKIP_SYNCS, faults=6, kinds=("power-loss",)), ("lost",)),
    Trial(replace(BRIEF, sabotage=Sabotage.DROP_MESSAGE), ("lost",)),
    Trial(
        replace(BRIEF, sabotage=Sabotage.DUD_FAULT, faults=1, kinds=("failed-sync",), fuse_s=2),
        ("fault never fired",),
    ),
    Trial(
        replace(BRIEF, sabotage=Sabotage.IGNORE_KEYS), ("two in flight", "delivered out of order")
    ),
)


def self_test(directory: Path, cluster: Cluster) -> bool:
    """The trials mostly wait, so they run side by side."""
    with ThreadPoolExecutor(len(TRIALS)) as pool:
        reports = list(pool.map(lambda t: run(directory / t.name, cluster, t.options), TRIALS))
    for trial, report in zip(TRIALS, reports, strict=True):
        verdict = f"red for {dict(report.violations)}" if report.violations else "green"
        judgement = "as it must be" if trial.agrees_with(report) else f"which is WRONG\n{report}"
        print(f"{trial.name}: {verdict}, {judgement}", flush=True)
    return all(map(Trial.agrees_with, TRIALS, reports))
