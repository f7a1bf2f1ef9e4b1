"""What makes a notebook read as a chapter: the library's own code on the page, and the answer at the top."""

import inspect
from html import escape
from typing import Any

from IPython.display import HTML, Markdown, display, update_display

from plmlab.reporting.stats import Estimate

ANSWER = "answer"


def show(*functions_or_classes: Any) -> None:
    """Display their source as it runs, so that the page can't go stale."""
    source = "\n\n".join(map(inspect.getsource, functions_or_classes))
    display(Markdown(f"```python\n{source}```"))


def answer_here() -> None:
    """Keep this cell's output for what `lab.answer` is given."""
    display(HTML("<p><em>The answer appears here once the runs are done.</em></p>"), display_id=ANSWER)


def fill_in_answer(text: str) -> None:
    answer = HTML(f'<p class="mathjax_ignore"><strong>Answer.</strong> {escape(text)}</p>')
    update_display(answer, display_id=ANSWER)


def in_words(difference: Estimate) -> str:
    """A difference in points, with what its interval allows one to say."""
    value, low, high = (
        f"{x:+z.1f}".replace("-", "−") for x in (difference.value, difference.low, difference.high)
    )
    if difference.too_few_seeds:
        return f"{value} points, from too few seeds ({difference.seeds}) to tell that from luck"
    doubt = "could be luck" if difference.verdict == "inconclusive" else "is more than luck"
    seeds = f", {difference.seeds} seeds" if difference.seeds else ""
    return f"{value} points, which {doubt} (95% interval {low} to {high}{seeds})"
