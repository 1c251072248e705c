"""A disk that fills up, fails, is slow or loses its power."""

import ctypes
import mmap
import os
import shutil
from pathlib import Path
from random import Random

from .power import lose_power
from .preload import preloading


class Controls(ctypes.Structure):
    """Shared with the process. disk.c explains the fields."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "full",
            "hides_full",
            "free_bytes",
            "fails_syncs",
            "skips_syncs",
            "sync_delay_ms",
            "steps_to_live",
            "hits",
        )
    )


class Disk:
    """Start a sidecar with `env` and its journal under `root`, then set `controls`."""

    def __init__(self, directory: Path) -> None:
        self.root = directory.resolve() / "volume"
        self._state = directory.resolve() / "volume-state"
        self.root.mkdir(parents=True)
        self._state.mkdir()
        with (self._state / "controls").open("w+b") as file:
            file.truncate(ctypes.sizeof(Controls))
            self.controls = Controls.from_buffer(mmap.mmap(file.fileno(), 0))
        self._take_as_synced()
        self.env = {
            **preloading("disk", directory),
            "DISK_ROOT": str(self.root),
            "DISK_STATE": str(self._state),
        }

    def lose_power(self, random: Random) -> int:
        """Spoils what was not synced, once the process is dead. Returns how many things changed."""
        changes = lose_power(self._state / "trace", self._state / "inodes", random)
        self._take_as_synced()
        return changes

    def wipe(self) -> None:
        shutil.rmtree(self.root)
        self.root.mkdir()
        self._take_as_synced()

    def mapped_for_writing(self, pid: int) -> list[str]:
        """The files that the process could change without the trace showing it."""
        mappings = (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
        shared = (fields[5] for fields in mappings if fields[1] == "rw-s" and len(fields) > 5)
        return [path for path in shared if Path(path).is_relative_to(self.root)]

    def _take_as_synced(self) -> None:
        """Begins a new trace, in which all that the volume holds is safe."""
        inodes = self._state / "inodes"
        shutil.rmtree(inodes, ignore_errors=True)
        inodes.mkdir()
        events = []
        for folder, folders, files in os.walk(self.root):
            entries = [f"0/{name}" for name in folders]
            for name in files:
                status = Path(folder, name).stat()
                if not (kept := inodes / str(status.st_ino)).exists():
                    kept.hardlink_to(Path(folder, name))
                entries.append(f"{status.st_ino}/{name}")
                events.append(["synced", str(status.st_ino), str(status.st_size)])
            events.append(["listed-synced", folder, *entries])
        (self._state / "trace").write_text("\n".join("\t".join([*e, "."]) for e in events))
