"""Libraries that are loaded into a sidecar ahead of the C library."""

import subprocess
from pathlib import Path


def preloading(name: str, directory: Path) -> dict[str, str]:
    """Compiles this folder's `name`.c into `directory`. Returns the environment that loads it."""
    library = directory.resolve() / f"{name}.so"
    source = Path(__file__).with_name(f"{name}.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
