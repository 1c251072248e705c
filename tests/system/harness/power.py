"""What a power loss leaves of a volume, worked out from the trace that disk.c wrote.

- A folder goes back to some state that it had since its last sync. Syncing a file does not save
  its name.
- A file keeps its synced length. The rest is cut, zeroed or garbled, in whole or in part.
- Bytes that were overwritten since the file's last sync may come back.
- Bytes whose sync failed read as zeros, even if a later sync succeeded, as on Linux.
"""

import shutil
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import BinaryIO

SECTOR = 512
FOLDER = "0"

Listing = dict[str, str]  # From a name to its inode, or to FOLDER.


@dataclass
class File:
    synced: int = 0
    holes: list[range] = field(default_factory=list)
    overwritten: list[tuple[int, bytes]] = field(default_factory=list)

    def note(self, event: str, position: int, old_bytes: str = "") -> None:
        if event == "synced":
            self.synced = position
            self.overwritten.clear()
        elif event == "failed":
            self.holes.append(range(self.synced, position))
        elif event == "truncated":
            self.synced = min(self.synced, position)
            self.holes = [range(hole.start, min(hole.stop, position)) for hole in self.holes]
        else:
            self.overwritten.append((position, bytes.fromhex(old_bytes)))


def lose_power(trace: Path, inodes: Path, random: Random) -> int:
    """Returns the number of names and files that it changed."""
    files, folders = _read(trace)
    changes = 0
    for folder, listings in sorted(folders.items()):
        if folder.is_dir() and random.random() < 0.8:
            changes += _restore(folder, random.choice([listings[0], *listings]), inodes)
    for path in sorted(inodes.iterdir()):
        if path.stat().st_nlink > 1:
            changes += _spoil(path, files[path.name], random)
    return changes


def _read(trace: Path) -> tuple[dict[str, File], dict[Path, list[Listing]]]:
    files: dict[str, File] = defaultdict(File)
    folders: dict[Path, list[Listing]] = defaultdict(list)
    whole_lines = (line for line in trace.read_text().splitlines() if line.endswith("\t."))
    for event, subject, *details, _ in (line.split("\t") for line in whole_lines):
        if event.startswith("listed"):
            if event == "listed-synced":
                folders[Path(subject)].clear()
            entries = (entry.split("/") for entry in details)
            folders[Path(subject)].append({name: inode for inode, name in entries})
        else:
            files[subject].note(event, int(details[0]), *details[1:])
    return files, folders


def _restore(folder: Path, listing: Listing, inodes: Path) -> int:
    changed = set()
    for path in folder.iterdir():
        inode = FOLDER if path.is_dir() else str(path.stat().st_ino)
        if listing.get(path.name) != inode:
            (shutil.rmtree if inode == FOLDER else Path.unlink)(path)
            changed.add(path.name)
    for name, inode in listing.items():
        if inode != FOLDER and not (folder / name).exists():
            (folder / name).hardlink_to(inodes / inode)
            changed.add(name)
    return len(changed)


def _spoil(path: Path, file: File, random: Random) -> bool:
    size = path.stat().st_size
    undone = file.overwritten[random.randint(0, len(file.overwritten)) :]
    holes = [hole for hole in file.holes if hole]
    with path.open("r+b") as content:
        for position, old_bytes in [*reversed(undone), *((h.start, bytes(len(h))) for h in holes)]:
            content.seek(position)
            content.write(old_bytes)
        if size > file.synced:
            _spoil_tail(content, range(file.synced, size), random)
    return bool(undone or holes or size > file.synced)


def _spoil_tail(content: BinaryIO, tail: range, random: Random) -> None:
    start = random.choice([tail.start, random.choice(tail)])
    rest = tail.stop - start
    content.seek(start)
    match random.choice(["cut", "cut", "zeros", "noise", "one sector"]):
        case "cut":
            content.truncate()
        case "zeros":
            content.write(bytes(rest))
        case "noise":
            content.write(random.randbytes(rest))
        case _:
            content.write(bytes(min(rest, SECTOR - start % SECTOR)))
