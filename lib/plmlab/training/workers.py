"""Where runs execute."""

from collections.abc import Sequence

from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.run import Run


def execute_all(runs: Sequence[Run], options: Options) -> None:
    """Finish `runs`, which list every unfinished parent before its children."""
    for run in runs:
        execute(run, options)
