"""The C programs in tools/, each of which explains itself at its top."""

import contextlib
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

from harness import BINARY

from .payloads import stencil
from .stage import PATIENCE_S, Sample, Turn, latencies, throughput

UNLIMITED = 10**15

Report = dict[str, float]


def command(name: str, **arguments: object) -> list[str | Path]:
    program = BINARY.parent / "tests" / "bench" / f"bench_{name}"
    return [program, *(f"{argument}={text}" for argument, text in arguments.items())]


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def run(name: str, **arguments: object) -> Report:
    """Runs a program to its end."""
    result = subprocess.run(
        command(name, **arguments), capture_output=True, text=True, timeout=PATIENCE_S, check=False
    )
    assert result.returncode == 0, f"{name} exited with {result.returncode}: {result.stderr}"
    return dict(json.loads(result.stdout))


def baseline(name: str, **arguments: object) -> Sample:
    """Runs a program that measures itself."""
    report = run(name, **arguments)
    figures = throughput(report["count"], report["seconds"], report["cpu_seconds"])
    return {**figures, **latencies(report), "peak_mib": report["peak_mib"]}


class _Conversation:
    """A program that answers its input with reports, until the turn ends."""

    def __init__(self, turn: Turn, name: str, **arguments: object) -> None:
        self._errors = turn.scope.path(name)
        with self._errors.open("w") as errors:
            self._child = subprocess.Popen(
                command(name, **arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        turn.scope.callback(self._close)

    def _ask(self, text: str) -> Report:
        assert self._child.stdin and self._child.stdout
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(text)
            self._child.stdin.flush()
        line = self._child.stdout.readline()
        assert line, self._errors.read_text()
        return dict(json.loads(line))

    def _close(self) -> None:
        self._child.kill()
        self._child.communicate()


class Load(_Conversation):
    def __init__(self, turn: Turn, port: int, requests: Iterable[str], connections: int) -> None:
        arguments = {"port": port, "connections": connections, "rate": turn.shape.rate}
        super().__init__(turn, "load", **arguments, **stencil(turn, requests))
        self.accepted = 0

    def run(self, seconds: float = PATIENCE_S, requests: int = UNLIMITED) -> Report:
        report = self._ask(f"{milliseconds(seconds)} {requests}\n")
        self.accepted += int(report["accepted"])
        return report


class Service(_Conversation):
    def __init__(self, turn: Turn, reject: bool = False) -> None:
        arguments = {"delay_ms": turn.shape.service_ms, "fail_one_in": turn.shape.fail_one_in}
        super().__init__(turn, "service", **arguments, reject=int(reject))
        self.port = int(self._ask("")["port"])
        self.url = f"http://127.0.0.1:{self.port}/messages"

    def report(self) -> Report:
        return self._ask("r")

    def acked(self) -> float:
        return self.report()["count"]

    def report_latencies(self) -> Report:
        return self._ask("l")
