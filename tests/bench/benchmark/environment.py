"""The hardware and the versions that a run's figures belong to."""

import os
import platform
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness import BINARY
from harness.broker import kafka_jars


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[1] if found else "unknown"


def _jar_version(folder: Path, name: str) -> str:
    return _first(rf"{name}-([\d.]+)\.jar", " ".join(jar.name for jar in folder.glob("*.jar")))


def _peer_version(name: str, program: Path) -> str:
    if name == "strimzi":
        return _jar_version(program.parent.parent / "libs", "kafka-bridge")
    if name == "mirror-maker":
        return _jar_version(program.parent.parent / "libs", "connect-mirror")
    option = "-v" if name == "dtm" else "--version"
    return _first(r"(\d+\.\d+\.\d+)", _output(program, option))


def describe(directory: Path, peers: Mapping[str, Path], own_broker: bool) -> dict[str, str]:
    processor = _first(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = _output("findmnt", "--noheadings", "--output=FSTYPE", "--target", directory)
    kafka = f"{_jar_version(kafka_jars(), 'kafka-clients')}, one node" if own_broker else "external"
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB",
        "System": f"Linux {_first(r'^([0-9.]+)', platform.release())}, {file_system}",
        "Kafka": kafka,
        "Outrider": ", ".join(_output(BINARY, "--version").splitlines()),
        **{name: _peer_version(name, program) for name, program in peers.items()},
    }
