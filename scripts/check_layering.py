"""Fails if one of the named C files includes against the layers. Run it from the root."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A part may include itself and the rows above its own.
LAYERS = [
    ["base/"],
    ["store/", "http/"],
    ["sidecar/message/"],
    ["sidecar/kafka/"],
    ["sidecar/publish/", "sidecar/deliver/", "sidecar/outbox/"],
    ["sidecar/deadletter/", "sidecar/transaction/", "sidecar/mirror/"],
    ["sidecar/api/", "sidecar/console/"],
    ["sidecar/cli/"],
    ["sidecar/main.c"],
    ["tests/"],
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}

# The one part of the product that may see each of these libraries.
LIBRARY_USERS = {
    "librdkafka/": "sidecar/kafka/",
    "rdkafka": "sidecar/kafka/",
    "rocksdb/": "store/",
    "microhttpd": "http/",
    "curl/": "http/",
    "libpq": "sidecar/outbox/",
    "mysql.h": "sidecar/outbox/",
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def part_of(path: str) -> str | None:
    return next((part for part in LEVELS if path.startswith(part)), None)


def objection(source: Path, part: str, header: str) -> str | None:
    for library, user in LIBRARY_USERS.items():
        if header.startswith(library) and part not in (user, "tests/"):
            return f"only {user} may include {header}"
    beside = source.parent / header
    included = part_of(os.path.normpath(beside if beside.exists() else header))
    if included and included != part and LEVELS[included] >= LEVELS[part]:
        return f"{part} may not include {included}"
    return None


def faults(source: Path) -> Iterator[str]:
    part = part_of(str(source))
    if part is None:
        yield f"{source}: is in no layer; give its folder a place in {sys.argv[0]}"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if (include := INCLUDE.match(line)) and (why := objection(source, part, include[1])):
            yield f"{source}:{number}: {why}"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults(Path(name))) or None)
