"""Measures Outrider beside its baselines and peers. docs/performance.md explains the method."""

import argparse
import dataclasses
import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from harness import Kafka
from harness.support import CACHE

from . import environment, report
from .peers import PEERS
from .results import Results
from .runner import Runner, broker_on_demand, new_scope, start_broker
from .scenarios import SCENARIOS, Scenario

SMOKE_WORKERS = 4


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError
    return float(text)


def program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program that can be run")
    return Path(found).resolve()


def scenarios_matching(pattern: str) -> list[Scenario]:
    if not (found := [s for s in SCENARIOS if fnmatchcase(s.name, pattern)]):
        raise argparse.ArgumentTypeError(f"no scenario matches {pattern}; --list shows them")
    return found


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    contestants = sorted({name for scenario in SCENARIOS for name in scenario.contestants})
    add("scenarios", nargs="*", type=scenarios_matching, help="names or patterns; by default all")
    add("--list", action="store_true", help="list the scenarios")
    add("--smoke", action="store_true", help="only check that each runs and counts right")
    add("--rounds", type=lambda text: int(positive(text)), help="in place of each scenario's own")
    add("--seconds", type=positive, help="of a turn, in place of each scenario's own")
    add("--only", action="append", choices=contestants, help="run only this one; may be repeated")
    for name, default in PEERS.items():
        variable = f"BENCH_{name.upper().replace('-', '_')}"
        found = os.environ.get(variable) or shutil.which(default)
        add(
            f"--{name}",
            type=program,
            default=found,
            metavar="PATH",
            help=f"of {default}; ${variable}",
        )
    add("--brokers", help="use this running broker, on which topics are made and deleted")
    add("--directory", type=Path, default=CACHE / "bench", help="for journals and Kafka's data")
    add("--json", type=Path, metavar="FILE", help="save every sample")
    add("--merge", type=Path, metavar="FILE", help="keep this file's samples of other scenarios")
    add("--docs", action="store_true", help="put the tables and the chart in docs/performance.md")
    options = parser.parse_args()
    if options.smoke and options.docs:
        parser.error("a smoke run's figures mean nothing, so --docs does not go with --smoke")
    return options


def measure(runner: Runner, scenarios: list[Scenario]) -> None:
    for scenario in scenarios:
        started = time.monotonic()
        runner.run(scenario)
        if rows := report.scenario_rows(runner.results, scenario.name):
            print(f"\n{scenario.name}: {scenario.about} ({time.monotonic() - started:.0f} s)")
            print(report.text_table(rows), flush=True)
    if rows := report.target_rows(runner.results):
        print(f"\nTargets\n{report.text_table(rows)}")


def smoke(runner: Runner, scenarios: list[Scenario]) -> None:
    pool = ThreadPoolExecutor(SMOKE_WORKERS)
    try:
        list(pool.map(runner.run, scenarios))
    finally:
        pool.shutdown(cancel_futures=True)
    passed = sum(len(contestants) for contestants in runner.results.samples.values())
    print(f"{passed} passed, {len(runner.results.failures)} failed")


def perform(options: argparse.Namespace, scenarios: list[Scenario]) -> Results:
    given = {name: getattr(options, name.replace("-", "_")) for name in PEERS}
    peers = {name: path for name, path in given.items() if path}
    if missing := sorted(PEERS.keys() - peers.keys()):
        print(f"Without these peers, since no path is given: {', '.join(missing)}")
    with new_scope(options.directory.resolve()) as scope:
        kafka = Kafka(options.brokers or start_broker(scope, options.smoke))
        kafka.wait_until_ready()
        results = Results(environment.describe(scope.directory, peers, not options.brokers))
        choices = (options.smoke, options.only or [], options.rounds, options.seconds)
        runner = Runner(
            kafka, broker_on_demand(scope, options.smoke), scope.directory, peers, results, *choices
        )
        if not options.brokers:
            runner.warm_up_broker()
        (smoke if options.smoke else measure)(runner, scenarios)
    return results


def main() -> int:
    options = parse_options()
    chosen = [
        s for s in SCENARIOS if not options.scenarios or any(s in f for f in options.scenarios)
    ]
    if options.list:
        rows = [
            {"Scenario": s.name, "Traffic": s.about, "Contestant": ", ".join(s.contestants)}
            for s in chosen
        ]
        print(report.text_table(rows))
        return 0
    earlier = json.loads(options.merge.read_text())["samples"] if options.merge else {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that children are stopped.
    results = perform(options, chosen)
    results.samples = earlier | results.samples
    if options.json:
        medians = {scenario: results.medians(scenario) for scenario in results.samples}
        document = {**dataclasses.asdict(results), "medians": medians}
        options.json.write_text(json.dumps(document, indent=1) + "\n")
    if options.docs and not results.failures:
        report.write_docs(results)
    for failure in results.failures:
        print(f"FAILED {failure}", file=sys.stderr)
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
