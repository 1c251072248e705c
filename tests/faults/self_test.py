"""Shows that the harness passes a sound run, and fails an unsound one for the right reason."""

from dataclasses import replace
from pathlib import Path

from .brokers import Cluster
from .run import run
from .world import Options, Sabotage


def self_test(directory: Path, cluster: Cluster, seed: int) -> bool:
    brief = Options(seed, seconds=1, messages=1000, faults=0)
    trials = {
        "calm": (
            replace(brief, seconds=3, faults=3, kinds=("leave-and-join", "slow-sync")),
            None,
        ),
        "syncs-do-nothing": (
            replace(
                brief, seconds=2, faults=4, kinds=("power-loss",), sabotage=Sabotage.SKIP_SYNCS
            ),
            "lost",
        ),
        "message-removed": (replace(brief, sabotage=Sabotage.DROP_MESSAGE), "lost"),
        "fault-never-fires": (
            replace(brief, faults=1, kinds=("failed-sync",), sabotage=Sabotage.DUD_FAULT),
            "fault never fired",
        ),
    }
    passed = True
    for name, (options, expected) in trials.items():
        report = run(directory / name, cluster, options)
        right = expected in report.violations if expected else not report.violations
        verdict = f"red, for {dict(report.violations)}" if report.violations else "green"
        print(f"{name}: {verdict}, " + ("as it must be" if right else f"WRONG\n{report}"))
        passed &= right
    return passed
