"""The network between one test's sidecars and a shared broker, with its faults."""

import contextlib
import re
import socket
import struct
import threading
from collections import Counter
from collections.abc import Iterator

from .broker import NODE_ID
from .ports import Server, hang_up

PRODUCE = 0
METADATA = 3
OFFSET_COMMIT = 8
LEADER_NOT_AVAILABLE = 5
OFFSET_METADATA_TOO_LARGE = 12
TOPIC_AUTHORIZATION_FAILED = 29


def _frames(connection: socket.socket) -> Iterator[bytes]:
    with contextlib.suppress(OSError), connection.makefile("rb") as stream:
        while len(size := stream.read(4)) == 4:
            yield size + stream.read(int.from_bytes(size, "big"))


class Link:
    """A proxy for plain Kafka connections: give a sidecar `address` as its brokers.

    It puts its own port in place of the broker's in replies, so clients cannot go around it.
    """

    def __init__(self, broker_address: str) -> None:
        host, _, port = broker_address.rpartition(":")
        self._broker = (host, int(port))
        self._server = Server(self._serve)
        self._flowing = threading.Event()
        self._stalled_partition: int | None = None
        self._denied_partition: int | None = None
        self._losing_confirmations = False
        self._refusing_a_commit = False
        self.lost_confirmations = 0
        self.requests: Counter[int] = Counter()  # By kind.
        self.address = self._server.port.address
        self.heal()

    def cut(self) -> None:
        """Kafka is down: connections end, and new ones are refused."""
        self._server.stop()

    def freeze(self) -> None:
        """Kafka hangs: connections stay open, and nothing passes."""
        self._flowing.clear()

    def lose_confirmations(self) -> None:
        """Kafka stores what is produced, but the connection breaks before it can say so."""
        self._losing_confirmations = True

    def stall_partition(self, partition: int) -> None:
        """This partition of every topic has no leader, for clients that ask from now on."""
        self._stalled_partition = partition

    def deny_partition(self, partition: int) -> None:
        """Ends a stall. Writes to this partition, which is not 0, are stored but hear "denied"."""
        self._denied_partition = partition
        self._stalled_partition = None

    def refuse_next_commit(self) -> None:
        """The next commit, which must be of partition 0 alone, is told of too much metadata."""
        self._refusing_a_commit = True

    def heal(self) -> None:
        self._stalled_partition = self._denied_partition = None
        self._losing_confirmations = False
        self._flowing.set()
        self._server.start()

    def close(self) -> None:
        self._server.stop()
        self._flowing.set()
        self._server.port.release()

    def _serve(self, client: socket.socket) -> None:
        kinds: dict[bytes, int] = {}  # Of the unanswered requests, by correlation id.
        with socket.create_connection(self._broker) as broker:
            broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(
                target=self._reply, args=(broker, client, kinds), daemon=True
            )
            replies.start()
            with contextlib.suppress(OSError):
                for request in _frames(client):
                    self._flowing.wait()
                    kinds[request[8:12]] = int.from_bytes(request[4:6], "big")
                    self.requests[kinds[request[8:12]]] += 1
                    broker.sendall(request)
            hang_up(broker)
            replies.join()

    def _reply(self, broker: socket.socket, client: socket.socket, kinds: dict[bytes, int]) -> None:
        with contextlib.suppress(OSError):
            for reply in _frames(broker):
                self._flowing.wait()
                kind = kinds.pop(reply[4:8], None)
                if kind == PRODUCE and self._losing_confirmations:
                    self.lost_confirmations += 1
                    break
                client.sendall(self._rewrite(reply, kind))
        hang_up(client)

    def _rewrite(self, reply: bytes, kind: int | None) -> bytes:
        host, port = self._broker
        theirs = host.encode() + struct.pack(">i", port)
        ours = host.encode() + struct.pack(">i", self._server.port.number)
        if kind == METADATA and (partition := self._stalled_partition) is not None:
            led = struct.pack(">hii", 0, partition, NODE_ID)
            leaderless = struct.pack(">hii", LEADER_NOT_AVAILABLE, partition, -1)
            brokers, address, topics = reply.partition(theirs)
            reply = brokers + address + topics.replace(led, leaderless)
        if kind == PRODUCE and (partition := self._denied_partition) is not None:
            taken = struct.pack(">ih", partition, 0)
            denied = struct.pack(">ih", partition, TOPIC_AUTHORIZATION_FAILED)
            reply = reply[:8] + re.sub(rb"(?<=[\1\2])" + taken, denied, reply[8:], count=1)
        if kind == OFFSET_COMMIT and self._refusing_a_commit:
            self._refusing_a_commit = False
            # A count, the partition, its error, and in newer versions three empty lists of tags.
            code = struct.pack(">h", OFFSET_METADATA_TOO_LARGE)
            reply = re.sub(rb"(?<=[\1\2]\0{4})\0\0(?=(\0{3})?\Z)", code, reply)
        return reply.replace(theirs, ours)
