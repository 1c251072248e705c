"""The outrider binary as a child process."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from .client import Client, Response
from .process import Process
from .support import PATIENCE_S, ROOT, wait_until

BINARY = Path(os.environ.get("OUTRIDER_BINARY") or ROOT / "build" / "outrider").resolve()

# Sanitizers multiply memory use, so limits on it hold for the optimised build only.
SANITIZED = BINARY.exists() and bool(re.search(rb"__[at]san_init", BINARY.read_bytes()))

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OUTRIDER_", "KUBERNETES_"))
    }
    return {"UBSAN_OPTIONS": "print_stacktrace=1", **inherited, **(extra or {})}


def outrider(
    *arguments: str | Path,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. A crash or a sanitizer's report fails the test."""
    result = subprocess.run(
        [BINARY, *arguments],
        input=stdin,
        env=_environment(env),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_S,
        check=False,
    )
    assert result.returncode >= 0 and not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it at every depth. None removes a setting."""
    result = dict(base)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping):
            result[name] = merged(result.get(name, {}), value)
        else:
            result[name] = value
    return result


class Sidecar(Process, Client):
    """One sidecar with its own journal, and a client of its API; `ops` is one of `ops_listen`.

    Each start writes `settings` to `config_path` anew, and gets new ports.
    """

    def __init__(
        self,
        directory: Path,
        settings: Mapping[str, Any],
        *,
        command: Sequence[str] = ("run",),
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
    ) -> None:
        Process.__init__(self, directory)
        Client.__init__(self)
        self.ops = Client()
        self.config_path = directory / "outrider.yaml"
        placement = {
            "listen": "127.0.0.1:0",
            "ops_listen": "127.0.0.1:0",
            "journal": {"path": str(directory / "journal")},
        }
        self.settings = merged(placement, settings)
        self.env = dict(env or {})
        self._command = [*wrapper, str(BINARY), *command, "--config", str(self.config_path)]
        self.configure()

    @property
    def app(self) -> str:
        return str(self.settings["app"])

    @property
    def journal_path(self) -> Path:
        return Path(self.settings["journal"]["path"])

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @property
    def client_options(self) -> list[str]:
        """Those that lead a command such as `status` to this sidecar."""
        return ["--config", str(self.config_path), "--set", f"listen={self.address}"]

    def configure(self, **changes: Any) -> None:
        """Changes settings for the next start."""
        self.settings = merged(self.settings, changes)
        self.config_path.write_text(yaml.safe_dump(self.settings, sort_keys=False))

    def launch(self) -> None:
        """Starts it on `config_path` as it stands, without waiting until it serves."""
        self._spawn(self._command, _environment(self.env))

    def start(self) -> "Sidecar":
        self.configure()
        self.launch()
        return self.wait_until_ready()

    def wait_until_ready(self) -> "Sidecar":
        self.address = self._announced("listening on")
        self.ops.address = self._announced("health and metrics on")
        wait_until(lambda: self.ops.get("/readyz").status == 200, "the sidecar to be ready")
        return self

    def stop(self) -> None:
        """SIGTERM, and a clean exit."""
        self.terminate()
        status = self.wait()
        assert status == 0, f"the sidecar exited with status {status}:\n{self.log[-4000:]}"

    def restart(self) -> None:
        self.stop()
        self.start()

    def crash_and_restart(self) -> None:
        self.kill()
        self.start()

    def close(self) -> None:
        """Stops it. Raises if it had exited unasked, or if a sanitizer reported anything."""
        try:
            if self._child is not None:
                self.resume()
                assert self.running, f"it had exited with status {self.wait()}:\n{self.log[-4000:]}"
                self.stop()
        finally:
            if self.running:
                self.kill()
            self.disconnect()
            self.ops.disconnect()
            report = SANITIZER_REPORT.search(self.log)
            assert not report, f"a sanitizer reported a fault:\n{self.log[report.start() :]}"

    def wait_for_log(self, pattern: str, timeout: float = PATIENCE_S) -> re.Match[str]:
        return wait_until(lambda: re.search(pattern, self.log), f"{pattern!r} in the log", timeout)

    def publish(
        self,
        topic: str,
        value: bytes | str = b"",
        key: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
        **params: object,
    ) -> Response:
        fields = {} if key is None else {"Outrider-Key": quote(key, safe="")}
        path = f"/v1/topics/{topic}/messages"
        return self.request("POST", path, value, {**fields, **(headers or {})}, params=params)

    def publish_batch(self, messages: Iterable[Mapping[str, Any]], **params: object) -> Response:
        return self.request("POST", "/v1/messages", json={"messages": [*messages]}, params=params)

    def status(self) -> Any:
        return self.get("/v1/status").expect(200)

    def message(self, message_id: str, **params: object) -> Any:
        return self.request("GET", f"/v1/messages/{message_id}", params=params).expect(200)

    def wait_for_state(self, message_id: str, state: str) -> Any:
        wait_until(lambda: self.message(message_id)["state"] == state, f"a message to be {state}")
        return self.message(message_id)

    def dead_letters(self, **filters: object) -> list[Any]:
        """The summaries on all pages, newest first."""
        letters: list[Any] = []
        while True:
            page = self.request("GET", "/v1/dead-letters", params=filters).expect(200)
            letters += page["dead_letters"]
            if not page.get("next"):
                return letters
            filters["cursor"] = page["next"]

    def wait_for_dead_letters(self, count: int, timeout: float = PATIENCE_S) -> list[Any]:
        def enough() -> bool:
            response = self.get("/v1/dead-letters", limit=1)
            return response.status != 503 and response.expect(200)["total"] >= count

        wait_until(enough, f"{count} dead letters", timeout)
        return self.dead_letters()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the metric's samples that have these labels."""
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.ops.get("/metrics").text, re.M)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [float(value) for found, value in samples if all(w in found for w in wanted)]
        assert values, f"there is no metric {name} {labels}"
        return sum(values)

    def wait_until_drained(self, timeout: float = PATIENCE_S) -> None:
        """Returns once the journal holds nothing more for Kafka."""
        wait_until(lambda: self.metric("outrider_journal_messages") == 0, "a drain", timeout)

    def _announced(self, words: str) -> str:
        def address() -> re.Match[str] | None:
            running, log = self.running, self.log_of_this_run
            found = re.search(rf"{words} (unix:[^\s\",]+|[][\da-f.:]+:\d+)", log)
            assert found or running, f"the sidecar exited with status {self.wait()}:\n{log}"
            return found

        return wait_until(address, f"the sidecar to log '{words}'")[1].replace(
            "0.0.0.0", "127.0.0.1"
        )
