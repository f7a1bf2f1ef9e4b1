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

from plmlab.files import write_text
from plmlab.reporting import typeset
from plmlab.reporting.claims import Claim, without_remarks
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
    "on the claimed side of zero, contradicted if it lies on the other, and otherwise inconclusive."
)
LONGEST_TABLE = 60  # rows shown in the report; the CSV and the LaTeX have them all


def read_claims(results: Path) -> pd.DataFrame:
    """`claims.csv` as text, with the studies in their notebooks' order. Empty if none has run."""
    path = results / "claims.csv"
    claims = read_text_table(path) if path.exists() else pd.DataFrame(columns=["study", *Claim._fields])
    order = {study: rank for rank, study in enumerate(STUDIES)}
    return claims.sort_values(
        "study", key=lambda studies: studies.map(order), kind="stable", ignore_index=True
    )


def title_of(study: str) -> str:
    return STUDIES.get(study, study)


def count_verdicts(claims: pd.DataFrame) -> pd.DataFrame:
    """One row a study, one column a verdict."""
    rows = [
        [title_of(str(study)), *(int((own["verdict"] == verdict).sum()) for verdict in VERDICTS)]
        for study, own in claims.groupby("study", sort=False)
    ]
    return pd.DataFrame(rows, columns=["study", *VERDICTS])


def findings(claims: pd.DataFrame) -> str:
    """One line a study, for the project's README: its verdicts, and the result of its first tested claim."""
    rows = []
    for study in dict.fromkeys([*STUDIES, *claims["study"]]):
        own = claims[claims["study"] == study]
        counts = [
            f"{count} {verdict}" for verdict in VERDICTS if (count := (own["verdict"] == verdict).sum())
        ]
        first = ["", "", ""]
        for claim in own[own["verdict"] != "not tested"].head(1).itertuples():
            published, ours, low, high = (
                f"{float(number):+z.2f}".replace("-", "−") if number else ""
                for number in (claim.published, claim.ours, claim.low, claim.high)
            )
            verdict = f"{markdown_text(without_remarks(claim.claim, claim.verdict))}: **{claim.verdict}**"
            first = [verdict, published, f"{ours} \\[{low}, {high}\\]"]
        rows.append([markdown_text(title_of(study)), *first, ", ".join(counts) or "has not run"])
    header = ["Study", "First tested claim", "Published", "Ours \\[95% interval\\]", "All claims"]
    return typeset.markdown_table(header, rows, [False, False, True, True, False]) + "\n"


def with_findings(readme: str, claims: pd.DataFrame) -> str:
    """A README with the block between its markers brought up to date."""
    return FINDINGS.sub(lambda markers: markers[1] + findings(claims) + markers[2], readme)


class Report:
    """`notebooks` gives the title of each one that is expected, so that a missing one can be listed."""

    def __init__(self, out: Path, profile: str, notebooks: Mapping[str, str]) -> None:
        self.profile = profile
        self.results = out / "results" / profile
        self.figures = out / "figures" / profile
        self.contents = read_contents(self.results)
        self.titles = dict(sorted(({name: name for name in self.contents} | dict(notebooks)).items()))
        self.claims = read_claims(self.results)

    def overview(self) -> pd.DataFrame:
        """What each notebook left, and what its runs cost."""
        rows = []
        for notebook, title in self.titles.items():
            row = {"notebook": notebook, "title": title, "state": "has not run"}
            if contents := self.contents.get(notebook):
                kinds = [exhibit.kind for exhibit in contents.exhibits]
                row |= {"state": "last run failed" if self._failed(notebook) else "done"}
                row |= {"tables": str(kinds.count("table")), "figures": str(kinds.count("figure"))}
                row |= {"runs": str(len(contents.records)), "compute": _time(contents.seconds)}
            rows.append(row)
        return pd.DataFrame(rows).fillna("")

    def write_latex(self) -> list[Path]:
        """Every table as `latex/<name>.tex`, and no others."""
        tables = {
            exhibit.name: (self._table(exhibit), f"{exhibit.caption} ({exhibit.stamp})")
            for contents in self.contents.values()
            for exhibit in contents.exhibits
            if exhibit.kind == "table" and self._file(exhibit).exists()
        }
        if len(self.claims):
            tables["claims"] = (
                self.claims.drop(columns="table"),
                f"{CLAIMS_CAPTION} (profile: {self.profile})",
            )
        paths = [self.results / "latex" / f"{name}.tex" for name in tables]
        for path, (table, caption) in zip(paths, tables.values(), strict=True):
            write_text(path, typeset.to_latex(table, caption, path.stem))
        for path in set((self.results / "latex").glob("*.tex")) - set(paths):
            path.unlink()
        return paths

    def write_markdown(self, picture: str) -> Path:
        """`README.md`. `picture` names the figure of all claims."""
        blocks = [
            f"# Results: the {self.profile} profile",
            SCALES.get(self.profile, ""),
            *self._claims(picture),
        ]
        for notebook, title in self.titles.items():
            blocks += [f"## {markdown_text(title)}", *self._section(notebook)]
        path = self.results / "README.md"
        write_text(path, "\n\n".join(filter(None, blocks)) + "\n")
        return path

    def _claims(self, picture: str) -> Iterator[str]:
        if missing := [title for notebook, title in self.titles.items() if notebook not in self.contents]:
            yield f"Not run yet: {markdown_text('; '.join(missing))}."
        yield "## Claims"
        if self.claims.empty:
            yield "No study has judged its claims in this profile."
            return
        yield f"![Every claim: our interval beside the published value]({self._figure_link(picture, 'png')})"
        yield markdown_text(CLAIMS_CAPTION)
        header, cells, numeric = typeset.readable(self.claims.drop(columns=["study", "table"]))
        rows, previous = [], None
        for claim, row in zip(self.claims.itertuples(), cells, strict=True):
            if claim.study != previous:
                rows.append([f"**{markdown_text(title_of(claim.study))}**", *[""] * (len(header) - 1)])
            *texts, verdict = map(markdown_text, row)
            rows.append([*texts, f"[{verdict}]({quote(claim.table)})" if claim.table else verdict])
            previous = claim.study
        yield typeset.markdown_table([markdown_text(name) for name in header], rows, numeric)
        scores = (
            " Every final score is in [runs.csv](runs.csv)." if (self.results / "runs.csv").exists() else ""
        )
        yield f"Verdicts link to their evidence. [CSV](claims.csv), [LaTeX](latex/claims.tex).{scores}"

    def _section(self, notebook: str) -> Iterator[str]:
        command = f"```sh\n{self._command(notebook)}\n```"
        contents = self.contents.get(notebook)
        if contents is None:
            yield from ["This notebook has not run to its end in this profile. To run it:", command]
            return
        if self._failed(notebook):
            yield "**This notebook's last run failed**, so what follows may come from different runs."
        if self._executed(notebook).exists():
            yield f"The [executed notebook](notebooks/{quote(notebook)}.ipynb) has the method and the code."
        for exhibit in contents.exhibits:
            yield from self._exhibit(exhibit)
        if contents.deviations:
            yield "### Where we differ from the source"
            yield "\n".join(f"- {html.escape(text, quote=False)}" for text in contents.deviations)
        yield from ["### Compute and command", _compute(contents), command]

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
        """With the `--set` that the runner noted in the executed copy."""
        words = ["./run_all.sh", "--profile", self.profile, "--only", notebook]
        if (path := self._executed(notebook)).exists():
            assignments = json.loads(path.read_bytes())["metadata"].get("plmlab", {}).get("set")
            words += ["--set", *assignments] if assignments else []
        return shlex.join(words)

    def _executed(self, notebook: str) -> Path:
        return self.results / "notebooks" / f"{notebook}.ipynb"

    def _failed(self, notebook: str) -> bool:
        return self._executed(notebook).with_suffix(".failed.ipynb").exists()

    def _file(self, exhibit: Exhibit) -> Path:
        folder, suffix = (self.results, "csv") if exhibit.kind == "table" else (self.figures, "png")
        return folder / f"{exhibit.name}.{suffix}"

    def _table(self, exhibit: Exhibit) -> pd.DataFrame:
        return read_text_table(self._file(exhibit)).drop(columns="setup")  # the stamp, on every row

    def _figure_link(self, name: str, suffix: str) -> str:
        return f"../../figures/{self.profile}/{name}.{suffix}"


def _compute(contents: Contents) -> str:
    if not contents.records:
        return "It trains nothing."
    runs = "One run" if len(contents.records) == 1 else f"{len(contents.records)} runs"
    return f"{runs} took {_time(contents.seconds)} on {markdown_text('; '.join(contents.hardware))}."


def _time(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
