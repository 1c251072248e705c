"""The command line."""

import argparse
import contextlib
import os
import resource
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from .brokers import Cluster
from .kinds import BROKER_FAULTS
from .run import WORKLOADS, all_kinds, run
from .self_test import self_test
from .world import Options, Sabotage

SHORT = {"seconds": 20, "messages": 50_000, "faults": 24, "brokers": 1}
LONG = {"seconds": 720, "messages": 5_000_000, "faults": 520, "brokers": 3}
BRIEF_SECONDS = 15


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/faults", description="See docs/testing.md.")
    add = parser.add_argument
    add("--long", action="store_true", help=f"change the defaults from {SHORT} to {LONG}")
    add("--self-test", action="store_true", help="first show that the harness can fail")
    add("--seed", type=int, default=1, help="chooses the faults and the requests")
    add("--seconds", type=float, help="the time over which faults and messages are spread")
    add("--messages", type=int, help="how many must be acknowledged at least")
    add("--faults", type=int, help="how many to inflict")
    add("--brokers", type=int, choices=[0, 1, 3], help="0 borrows $OUTRIDER_TEST_BROKERS")
    kinds = [kind.name for kind in all_kinds(list(WORKLOADS))]
    add("--kinds", nargs="+", choices=kinds, default=[], metavar="KIND", help=", ".join(kinds))
    add("--workloads", nargs="+", choices=list(WORKLOADS), help="to run side by side")
    add("--sabotage", choices=[sabotage.value for sabotage in Sabotage], help="must turn it red")
    parser.set_defaults(**(LONG if parser.parse_args().long else SHORT))
    arguments = parser.parse_args()
    if arguments.brokers == 0 and not os.environ.get("OUTRIDER_TEST_BROKERS"):
        parser.error("--brokers 0 needs a running broker's address in OUTRIDER_TEST_BROKERS")
    return arguments


def plan_runs(arguments: argparse.Namespace) -> dict[str, Options]:
    """Unless something is chosen, the other workloads follow `messages`, with each fault once."""
    first = Options(
        seed=arguments.seed,
        seconds=arguments.seconds,
        messages=arguments.messages,
        faults=arguments.faults,
        kinds=tuple(arguments.kinds),
        workloads=tuple(arguments.workloads or ["messages"]),
        sabotage=arguments.sabotage and Sabotage(arguments.sabotage),
    )
    if arguments.workloads or arguments.kinds or arguments.sabotage or arguments.long:
        return {"run": first}
    others = tuple(name for name in WORKLOADS if name not in first.workloads)
    # A broker's faults take the longest to heal, and the first run has had them.
    kinds = tuple(kind.name for kind in all_kinds(others) if kind not in BROKER_FAULTS)
    seconds, faults = min(first.seconds, BRIEF_SECONDS), min(first.faults, len(kinds))
    brief = replace(first, seconds=seconds, faults=faults, kinds=kinds, workloads=others)
    return {"run": first, "others": brief}


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, largest_core = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (largest_core, largest_core))
    sys.setswitchinterval(0.001)  # A proxy's thread should not wait long behind a busy client's.
    directory = Path(tempfile.mkdtemp(prefix="outrider-faults-"))
    print(f"Seed {arguments.seed}, {arguments.brokers} brokers, working in {directory}", flush=True)
    borrowed = None if arguments.brokers else os.environ["OUTRIDER_TEST_BROKERS"]
    with contextlib.closing(Cluster(directory, arguments.brokers, borrowed)) as cluster:
        cluster.start()
        green = not arguments.self_test or self_test(directory, cluster)
        runs = plan_runs(arguments)
        reports = [run(directory / name, cluster, options) for name, options in runs.items()]
    summary = "".join(f"\n{name}\n{report}\n" for name, report in zip(runs, reports, strict=True))
    print(summary, end="")
    if not green or any(report.violations for report in reports):
        (directory / "report.txt").write_text(summary)
        print(f"Failed. The logs, the timeline and the history are in {directory}")
        return 1
    shutil.rmtree(directory)
    return 0


if __name__ == "__main__":
    sys.exit(main())
