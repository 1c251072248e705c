"""Clocks that jump."""

import struct
import time
from pathlib import Path

from .preload import preloading
from .sidecar import Sidecar

# The scan shows no sign of having run. Missing it makes a test milder, never red.
LIBRDKAFKA_TIMEOUT_SCAN_S = 1.0


class Clock:
    """Start a sidecar with `env`, and it sees the time that is chosen here."""

    def __init__(self, directory: Path) -> None:
        self._file = directory / "clock.days"
        self._file.touch()
        self._wall_days = self._monotonic_days = 0
        self._publish()
        self.env = {**preloading("clock", directory), "CLOCK_DAYS": str(self._file)}

    def set_date(self, *, days_ahead: int) -> None:
        """Makes the wall clock wrong by so many days, or right again with 0."""
        self._wall_days = days_ahead
        self._publish()

    def expire_timeouts(self, sidecar: Sidecar) -> None:
        """Moves the monotonic clock on by a day, and lets the sidecar notice."""
        # Its idle connections would otherwise expire under the test's next request.
        sidecar.disconnect()
        sidecar.ops.disconnect()
        self._monotonic_days += 1
        self._publish()
        time.sleep(LIBRDKAFKA_TIMEOUT_SCAN_S * 1.5)

    def _publish(self) -> None:
        with self._file.open("r+b") as mapped:
            mapped.write(struct.pack("ii", self._wall_days, self._monotonic_days))
