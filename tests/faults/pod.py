"""A sidecar together with all that can go wrong around it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Client, Clock, Port, Sidecar
from harness.disk import Disk
from harness.sidecar import merged

from .brokers import Cluster, Network


@dataclass(frozen=True)
class Role:
    """What may be done to a pod.

    `mortality` weighs how often it is the one to be killed, paused or stopped. With 0 it runs from
    start to end. A pod that is not `durable` has `journal.ephemeral`, and may lose its volume.
    """

    mortality: int = 1
    durable: bool = True


class Pod:
    """Its API stays at `address` over restarts.

    Faults hold `life` to kill, pause or stop it, and `disk_lock`, `clock_lock` or the network's
    lock to disturb those. `life` comes first.
    """

    def __init__(
        self, directory: Path, cluster: Cluster, role: Role, settings: Mapping[str, Any]
    ) -> None:
        self.name = directory.name
        self.role = role
        self.disk = Disk(directory)
        self.clock = Clock(directory)
        self.network = Network(cluster)
        self.life = threading.Lock()
        self.disk_lock = threading.Lock()
        self.clock_lock = threading.Lock()
        self._ports = Port(), Port()
        self.address = self._ports[0].address
        placement = {
            "listen": self.address,
            "ops_listen": self._ports[1].address,
            "journal": {"path": str(self.disk.root / "journal"), "ephemeral": not role.durable},
            "kafka": {"bootstrap.servers": self.network.brokers},
        }
        libraries = f"{self.disk.env['LD_PRELOAD']}:{self.clock.env['LD_PRELOAD']}"
        env = {**self.disk.env, **self.clock.env, "LD_PRELOAD": libraries}
        self.sidecar = Sidecar(directory, merged(placement, settings), env=env)

    def client(self) -> Client:
        """While the sidecar is down its requests raise ConnectionRefusedError."""
        return Client(self.address)

    def close(self) -> None:
        if self.sidecar.running:
            self.sidecar.kill()
        self.sidecar.disconnect()
        self.sidecar.ops.disconnect()
        self.network.close()
        for port in self._ports:
            port.release()
