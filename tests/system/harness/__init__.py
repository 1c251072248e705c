"""Real parts to test Outrider against from the outside, all on loopback."""

from .app import HANG, RESET, App, Call, Reply
from .broker import Broker
from .client import Client, Response
from .cluster import Commit, Kafka, Record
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
    "Commit",
    "Kafka",
    "Link",
    "Port",
    "Record",
    "Reply",
    "Response",
    "Sidecar",
    "outrider",
    "unique",
    "wait_until",
]
