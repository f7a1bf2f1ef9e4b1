"""`--force` that resumes: the store remembers when the command began, until it has succeeded."""

import hashlib
import sys
import time
from pathlib import Path

from plmlab.files import write_text


def force_marker(out: Path, *command: object) -> Path:
    """The file that stands for a `--force` command under way. Delete it when the command succeeds."""
    return out / "runs" / f".force-{hashlib.sha256(repr(command).encode()).hexdigest()[:12]}"


def forced_since(marker: Path, *, dry_run: bool) -> float:
    """When the command first began. Runs and checkpoints from before then count as absent."""
    if marker.exists():
        began = float(marker.read_text())
        print(f"Going on with the --force of {time.ctime(began)}, which did not finish.", file=sys.stderr)
        return began
    began = time.time()
    if not dry_run:
        write_text(marker, str(began))
    return began
