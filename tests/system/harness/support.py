"""Paths, names and waiting."""

import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outrider"

# Only a failing test waits this long, so it can be generous enough for a loaded machine.
PATIENCE_S = 60.0

T = TypeVar("T")


def unique(prefix: str) -> str:
    """A name that no other test uses for its topic, group or application."""
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def wait_until(
    condition: Callable[[], T | None], what: str = "a condition", timeout: float = PATIENCE_S
) -> T:
    """Returns the first true result of `condition`, or fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
