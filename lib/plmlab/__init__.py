"""Five studies of pre-trained language models. docs/library.md lists the public names."""

from pathlib import Path

# Read now, so that a run's key describes the code that Python loads, whatever is edited later.
SOURCES = {path: path.read_bytes() for path in Path(__file__).resolve().parent.rglob("*.py")}
