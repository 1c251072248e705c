"""Runs a broker until interrupted, so that test runs need not start their own."""

import contextlib
import signal
import tempfile
from pathlib import Path

from .broker import Broker

signal.signal(signal.SIGTERM, signal.default_int_handler)
with (
    contextlib.suppress(KeyboardInterrupt),
    tempfile.TemporaryDirectory(prefix="outrider-kafka-") as directory,
    Broker(Path(directory)) as broker,
):
    print(f"export OUTRIDER_TEST_BROKERS={broker.address}", flush=True)
    signal.pause()
