"""Real parts to test Outrider against from the outside, all on loopback."""

from .app import HANG, RESET, App, Call, Reply
from .broker import Broker
from .client import Client, Response
from .clock import Clock
from .cluster import Commit, Kafka, Record
from .history import first_appearances, publish_series, values
from .link import Link
from .ports import Port
from .sidecar import BINARY, SANITIZED, Sidecar, outrider
from .support import ROOT, unique, wait_until

__all__ = [
    "BINARY",
    "HANG",
    "RESET",
    "ROOT",
    "SANITIZED",
    "App",
    "Broker",
    "Call",
    "Client",
    "Clock",
    "Commit",
    "Kafka",
    "Link",
    "Port",
    "Record",
    "Reply",
    "Response",
    "Sidecar",
    "first_appearances",
    "outrider",
    "publish_series",
    "unique",
    "values",
    "wait_until",
]
