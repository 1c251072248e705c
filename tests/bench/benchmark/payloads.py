"""Values and requests, with the blanks that tools/stencil.h describes."""

import base64
import random
from collections.abc import Callable, Iterable, Mapping, Sequence

from .stage import Shape, Turn

SERIAL = "<serial-no>"
UNIQUE = "<unique-no>"
KEY = "<key-no>"
TIME = "<microseconds>"

# Values differ over this many bytes, so that no compression flatters a contestant.
VARIETY_BYTES = 256 << 10

# Makes the request that publishes these values to this topic.
RequestMaker = Callable[[Shape, str, Sequence[str]], str]


def value(size: int, seed: int, timed: bool = False) -> str:
    """A JSON object of exactly `size` bytes."""
    sent = f'"sent":"{TIME}",' if timed else ""
    head, tail = f'{{"serial":"{SERIAL}",{sent}"text":"', '"}'
    text = base64.b64encode(random.Random(seed).randbytes(size), b"-_").decode()
    return head + text[: size - len(head) - len(tail)] + tail


def values(shape: Shape) -> list[str]:
    return [value(shape.size, seed) for seed in range(VARIETY_BYTES // shape.size + 1)]


def request(method: str, target: str, headers: Mapping[str, str], body: str = "") -> str:
    fields = {"Host": "localhost", **headers, "Content-Length": len(body)}
    lines = "".join(f"{name}: {text}\r\n" for name, text in fields.items())
    return f"{method} {target} HTTP/1.1\r\n{lines}\r\n{body}"


def post(target: str, body: str, content_type: str = "application/json", **headers: str) -> str:
    return request("POST", target, {"Content-Type": content_type, **headers}, body)


def publications(shape: Shape, make: RequestMaker, topics: Sequence[str]) -> list[str]:
    """Requests that go round the topics. At a steady rate their values say when they were sent."""
    laps = VARIETY_BYTES // (shape.size * shape.batch * len(topics)) + 1
    return [
        make(
            shape,
            topic,
            [value(shape.size, n * shape.batch + i, shape.rate > 0) for i in range(shape.batch)],
        )
        for n, topic in enumerate([*topics] * laps)
    ]


def stencil(turn: Turn, patterns: Iterable[str]) -> dict[str, object]:
    """The arguments that give a tool these patterns."""
    path = turn.scope.file("stencil", "".join(f"{pattern}\0" for pattern in patterns))
    return {"stencil": path, "keys": turn.shape.keys}
