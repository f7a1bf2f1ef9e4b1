"""The blocks of code in the release's docs."""

import re
import shlex
from pathlib import Path

RELEASE = Path(__file__).with_name("0.1.0")
_, *_parts = re.split(r"^=== (.*)\n", (RELEASE / "examples.txt").read_text("utf-8"), flags=re.MULTILINE)
PAGES = {
    page: re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    for page, text in zip(_parts[::2], _parts[1::2], strict=True)
}


def python_of(page):
    return [code for language, code in PAGES[page] if language == "python"]


def commands_of(page):
    """The arguments of each call of `plmlab` or `./run_all.sh`."""
    shell = "".join(code for language, code in PAGES[page] if language != "python").replace("\\\n", "")
    lines = [shlex.split(line, comments=True) for line in shell.splitlines()]
    starts = {"./run_all.sh": ["run"], "plmlab": [], ".venv/bin/plmlab": []}
    return [starts[words[0]] + words[1:] for words in lines if words and words[0] in starts]
