"""A child process that tests start, signal and measure."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from .support import PATIENCE_S


class Process:
    """Everything it prints, over all its runs, goes to one log file."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self._log_path = directory / "output.log"
        self._log_path.touch()
        self._run_starts_at = 0
        self._child: subprocess.Popen[bytes] | None = None

    def _spawn(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        assert not self.running, "it is running already"
        self._run_starts_at = self._log_path.stat().st_size
        with self._log_path.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=env,
            )

    @property
    def log(self) -> str:
        return self._log_path.read_bytes().decode(errors="replace")

    @property
    def log_of_this_run(self) -> str:
        return self._log_path.read_bytes()[self._run_starts_at :].decode(errors="replace")

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        assert self._child is not None, "it is not running"
        return self._child.pid

    def signal(self, number: int) -> None:
        assert self._child is not None, "it is not running"
        self._child.send_signal(number)

    def wait(self, timeout: float = PATIENCE_S) -> int:
        """Waits for an exit that the test expects, and returns its status."""
        assert self._child is not None, "it is not running"
        status = self._child.wait(timeout)
        self._child = None
        return status

    def kill(self) -> None:
        """kill -9."""
        self.signal(signal.SIGKILL)
        status = self.wait()
        assert status == -signal.SIGKILL, f"it had already exited with status {status}"

    def terminate(self) -> None:
        """Sends SIGTERM without waiting."""
        self.signal(signal.SIGTERM)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def peak_rss_mib(self) -> float:
        return self._memory_mib("VmHWM")

    def rss_mib(self) -> float:
        return self._memory_mib("VmRSS")

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = int(fields[11]), int(fields[12])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")

    def _memory_mib(self, field: str) -> float:
        found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        assert found, "it is not running"
        return int(found[1]) / 1024
