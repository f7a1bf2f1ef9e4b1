"""The report of one profile, made from its stored tables alone."""

import html
import json
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args
from urllib.parse import quote

import pandas as pd

from plmlab.events import duration
from plmlab.files import write_text
from plmlab.options import is_project
from plmlab.reporting import typeset
from plmlab.reporting.claims import COLUMNS
from plmlab.reporting.contents import Contents, Exhibit, read_contents
from plmlab.reporting.stats import Verdict
from plmlab.reporting.tables import read_text_table
from plmlab.reporting.typeset import markdown_text

VERDICTS = get_args(Verdict)
FINDINGS = re.compile(r"(<!-- findings -->\n).*?(<!-- /findings -->)", re.DOTALL)
STUDIES = {
    "cet": "Causal Effect Tuning",
    "calibration": "Calibration",
    "exposure": "Exposure bias",
    "crosslingual": "Cross-lingual transfer",
    "generation": "Grounded generation",
}
SCALES = {
    "smoke": "Tiny random models on a model-written sample check the code. The numbers mean nothing.",
    "quick": "It trains small models on subsamples for minutes, so it shows the methods and settles little.",
    "cpu": "It trains at the scale that a CPU allows, so compare differences rather than scores.",
    "paper": "It follows the sources' own models and settings.",
}
CLAIMS_CAPTION = (
    "Every claim, as a difference in the unit of its table. It is supported if our whole 95% interval lies "
    "on the claimed side of zero (or of its margin), contradicted if it lies on the other, and otherwise "
    "inconclusive."
)
RULE = (
    "The interval holds the noise of training and of the test rows, so a verdict says what someone would "
    "find who trained again and tested on other rows. With fewer than three seeds there is no interval, and "
    "the claim stays inconclusive. What involves no training has 0 seeds, and is judged on its rows alone."
    "\n\nA study stands on its **primary** claims. A **control** shows that the experiment could have seen "
    "the effect. The rest are **exploratory**: about one in twenty of those verdicts will be chance. The "
    "**reading** says how our difference compares with the published one, or why a claim stays open."
)
OLD_RULE = (
    "Claims without a role were judged by plmlab 0.1, which gave verdicts on one seed. "
    "Run their notebooks with `--reuse` to judge them again."
)
SHOWN = ["claim", "role", "published", "ours", "low", "high", "seeds", "verdict", "reading"]
LONGEST_TABLE = 60  # rows shown in the report; the CSV and the LaTeX have them all


def read_claims(results: Path) -> pd.DataFrame:
    """`claims.csv` as text, in the notebooks' order. Empty if none has run."""
    path = results / "claims.csv"
    claims = read_text_table(path) if path.exists() else pd.DataFrame()
    claims = claims.reindex(columns=["study", *COLUMNS, "notebook"], fill_value="")
    # Version 0.1 named only the study, whose last notebook judged its claims.
    last = {contents.study: notebook for notebook, contents in read_contents(results).items()}
    claims["notebook"] = [row.notebook or last.get(row.study, row.study) for row in claims.itertuples()]
    return claims.sort_values("notebook", kind="stable", ignore_index=True)


def signed(number: str) -> str:
    return f"{float(number):+z.2f}".replace("-", "−") if number else ""


def with_interval(ours: str, low: str, high: str) -> str:
    return f"{signed(ours)} [{signed(low)}, {signed(high)}]" if low else signed(ours)


def findings(claims: pd.DataFrame) -> str:
    """One line a study, for the project's README: its first primary claim, and a count of its verdicts."""
    rows = []
    for study in dict.fromkeys([*STUDIES, *claims["study"]]):
        judged = claims[claims["study"] == study]
        counts = [
            f"{count} {verdict}" for verdict in VERDICTS if (count := sum(judged["verdict"] == verdict))
        ]
        first = ["", "", "", ""]
        for claim in judged[judged["role"] == "primary"].head(1).itertuples():
            reading = f", {claim.reading}" if claim.reading else ""
            first = [
                markdown_text(claim.claim),
                signed(claim.published),
                markdown_text(with_interval(claim.ours, claim.low, claim.high)),
                f"**{claim.verdict}**{reading}",
            ]
        rows.append([markdown_text(STUDIES.get(study, study)), *first, ", ".join(counts) or "has not run"])
    header = ["Study", "First primary claim", "Published", "Ours \\[95% interval\\]", "Verdict", "All claims"]
    return typeset.markdown_table(header, rows, [False, False, True, True, False, False]) + "\n"


def with_findings(readme: str, claims: pd.DataFrame) -> str:
    """A README with the block between its markers brought up to date."""
    return FINDINGS.sub(lambda markers: markers[1] + findings(claims) + markers[2], readme)


class Report:
    """Of the folder `results/<place>`. `notebooks` gives the title of each one that is expected there."""

    def __init__(self, out: Path, place: str, notebooks: Mapping[str, str]) -> None:
        self.out, self.place, self.profile = out, place, place.partition("-")[0]
        self.results = out / "results" / place
        self.figures = out / "figures" / place
        self.contents = read_contents(self.results)
        self.titles = dict(sorted(({name: name for name in self.contents} | dict(notebooks)).items()))
        self.missing = [notebook for notebook in self.titles if notebook not in self.contents]
        self.claims = read_claims(self.results)
        self._assignments = {  # the `--set` that the runner noted in each executed copy
            name: json.loads(path.read_bytes())["metadata"].get("plmlab", {}).get("set", [])
            for name in self.contents
            if (path := self.results / "notebooks" / f"{name}.ipynb").exists()
        }
        self._changed = place != self.profile or any(self._assignments.values())

    def claims_by_title(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each notebook's title, with its claims."""
        for notebook, claims in self.claims.groupby("notebook", sort=False):
            yield self.titles.get(str(notebook), str(notebook)), claims

    def count_verdicts(self) -> pd.DataFrame:
        """One row for each notebook and role, one column a verdict."""
        counts = pd.crosstab([self.claims["notebook"], self.claims["role"]], self.claims["verdict"])
        counts = counts.reindex(columns=list(VERDICTS), fill_value=0).rename(index=self.titles, level=0)
        return counts.rename_axis(columns=None).reset_index()

    def write_latex(self) -> list[Path]:
        """Every table as `latex/<name>.tex`."""
        texts = {
            exhibit.name: typeset.to_latex(
                self._table(exhibit), f"{exhibit.caption} ({exhibit.stamp})", exhibit.name
            )
            for contents in self.contents.values()
            for exhibit in contents.exhibits
            if exhibit.kind == "table" and self._file(exhibit).exists()
        }
        if len(self.claims):
            texts["claims"] = "\n".join(
                typeset.to_latex(
                    claims[SHOWN],
                    f"{CLAIMS_CAPTION} (notebook: {title} · profile: {self.place})",
                    f"claims_{claims['notebook'].iloc[0]}",
                )
                for title, claims in self.claims_by_title()
            )
        paths = {self.results / "latex" / f"{name}.tex": text for name, text in texts.items()}
        for path, text in paths.items():
            write_text(path, text)
        return list(paths)

    def update_findings(self) -> None:
        """In the project's README, if these are the `cpu` profile's own results."""
        readme = self.out / "README.md"
        committed = self.profile == "cpu" and not self._changed and len(self.claims)
        if committed and is_project(self.out) and readme.exists():
            old = readme.read_text(encoding="utf-8", errors="replace")
            if (new := with_findings(old, self.claims)) != old:
                write_text(readme, new)

    def write_markdown(self, picture: str) -> Path:
        """`README.md`. `picture` names the figure of all claims."""
        blocks = [f"# Results: the {self.profile} profile", SCALES.get(self.profile, "")]
        if self._changed:
            blocks += [f"**The settings behind {markdown_text(self.place)} may not be the profile's own.**"]
        if self.missing:
            blocks += [f"Not run yet: {markdown_text(', '.join(self.missing))}."]
        blocks += ["## Claims", *self._claims(picture)]
        for notebook, title in self.titles.items():
            blocks += [f"## {markdown_text(title)}", *self._section(notebook)]
        path = self.results / "README.md"
        write_text(path, "\n\n".join(filter(None, blocks)) + "\n")
        return path

    def _claims(self, picture: str) -> Iterator[str]:
        if self.claims.empty:
            yield "No study has judged its claims in this profile."
            return
        yield from [markdown_text(CLAIMS_CAPTION), RULE, "" if all(self.claims["role"]) else OLD_RULE]
        yield f"![Every claim: our interval beside the published value]({self._figure_link(picture, 'png')})"
        for title, claims in self.claims_by_title():
            header, cells, numeric = typeset.readable(claims[SHOWN])
            rows = [[markdown_text(cell) for cell in row] for row in cells]
            for row, table in zip(rows, claims["table"], strict=True):
                row[-2] = f"[{row[-2]}]({quote(table)})" if table else row[-2]
            yield f"**{markdown_text(title)}**"
            yield typeset.markdown_table([markdown_text(name) for name in header], rows, numeric)
        yield (
            "Verdicts link to their evidence. [CSV](claims.csv), [LaTeX](latex/claims.tex). "
            "Every final score is in [runs.csv](runs.csv)."
        )

    def _section(self, notebook: str) -> Iterator[str]:
        contents = self.contents.get(notebook)
        if contents is None:
            yield f"This notebook has not run to its end in this profile.\n\n{self._command(notebook)}"
            return
        if notebook in self._assignments:
            yield f"The [executed notebook](notebooks/{quote(notebook)}.ipynb) has the method and the code."
        for exhibit in contents.exhibits:
            yield from self._exhibit(exhibit)
        if contents.deviations:
            yield "### Where we differ from the source"
            yield "\n".join(f"- {html.escape(text, quote=False)}" for text in contents.deviations)
        yield from ["### Compute and command", _compute(contents), self._command(notebook)]

    def _exhibit(self, exhibit: Exhibit) -> Iterator[str]:
        caption, name = markdown_text(exhibit.caption), quote(exhibit.name)
        if not self._file(exhibit).exists():
            yield f"**Missing:** {markdown_text(self._file(exhibit).name)}. {caption}"
        elif exhibit.kind == "figure":
            yield f"**Figure.** {caption} [PDF]({self._figure_link(name, 'pdf')})"
            yield f"![{markdown_text(exhibit.name)}]({self._figure_link(name, 'png')})"
        else:
            table = self._table(exhibit)
            cut = f" The first {LONGEST_TABLE} of {len(table)} rows." if len(table) > LONGEST_TABLE else ""
            yield f"**Table.** {caption}{cut} [CSV]({name}.csv), [LaTeX](latex/{name}.tex)"
            yield typeset.to_markdown(table.head(LONGEST_TABLE))
            yield f"*{markdown_text(exhibit.stamp)}*"

    def _command(self, notebook: str) -> str:
        if self.place.startswith(f"{self.profile}-jupyter"):
            return "Run it in JupyterLab."
        words = ["./run_all.sh", "--profile", self.profile, "--only", notebook]
        words += ["--set", *assignments] if (assignments := self._assignments.get(notebook)) else []
        words += ["--place", self.place] if self.place != self.profile else []
        return f"```sh\n{shlex.join(words)}\n```"

    def _file(self, exhibit: Exhibit) -> Path:
        folder, suffix = (self.results, "csv") if exhibit.kind == "table" else (self.figures, "png")
        return folder / f"{exhibit.name}.{suffix}"

    def _table(self, exhibit: Exhibit) -> pd.DataFrame:
        return read_text_table(self._file(exhibit)).drop(columns="setup")  # the stamp, on every row

    def _figure_link(self, name: str, suffix: str) -> str:
        return f"../../figures/{quote(self.place)}/{name}.{suffix}"


def _compute(contents: Contents) -> str:
    if not contents.records:
        return "It trains nothing."
    runs = "One run" if len(contents.records) == 1 else f"{len(contents.records)} runs"
    return f"{runs} took {duration(contents.seconds)} on {markdown_text('; '.join(contents.hardware))}."
