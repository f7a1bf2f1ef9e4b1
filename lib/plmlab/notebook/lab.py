"""`Lab`: what a notebook uses to get its data, do its runs, and store its tables, figures and verdicts."""

import html
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure

from plmlab import events
from plmlab.data import Data, resolve
from plmlab.data.catalogue import CATALOGUE
from plmlab.data.examples import SPLITS
from plmlab.errors import InputError, unknown
from plmlab.notebook.results import Results
from plmlab.options import Options, project_folder
from plmlab.profiles import PROFILES
from plmlab.reporting import figures, tables
from plmlab.reporting.claims import Claim, not_tested
from plmlab.reporting.contents import Contents, Exhibit, read_contents
from plmlab.settings import Input
from plmlab.training.run import Run, Score
from plmlab.training.store import folders, planning
from plmlab.training.store.record import Record, read_record

__all__ = ["Lab"]

Sources = Iterable[Run | Input]


class Lab:
    def __init__(self, notebook: str, study: str, profile: str, reuse: bool = False) -> None:
        if profile not in PROFILES:
            raise unknown("profile", profile, PROFILES)
        self.profile, self.options = profile, Options.current()
        self.options = self.options.replace(reuse=reuse or self.options.reuse)
        self.results = self.options.out / "results" / profile
        self.figures = self.options.out / "figures" / profile
        self.records: dict[Run, Record] = {}
        self._contents = Contents(notebook=notebook, study=study)
        self._committed = [
            folder / "results" / profile / "records" for folder in (self.options.out, project_folder())
        ]
        self._sources: list[Run | Input] = []
        figures.use_style()

    def data(self, name: str, *, auto_rows: Mapping[str, int] | None = None, **settings: Any) -> Data:
        """A data set by name, or the user's file, as this profile allows. See `plmlab.data.resolve`.

        A row limit of "auto" takes all of a user's file, and of a named set what `auto_rows` gives its split.
        """
        for split in set(auto_rows or ()) - set(SPLITS):
            raise unknown("split in auto_rows", split, SPLITS)
        limits = auto_rows if auto_rows and name in CATALOGUE else {}
        settings |= {split: limits.get(split) for split in SPLITS if settings.get(split) == "auto"}
        unchecked = self.options.dry_run or (self.options.reuse and self.profile in ("cpu", "paper"))
        return resolve(name, profile=self.profile, check=not unchecked, **settings)

    def plan(self, runs: Iterable[Run] = (), needs: Iterable[Input] = ()) -> None:
        """List the runs and what must be downloaded. `needs` are inputs that the notebook reads itself."""
        listed, needed = planning.with_parents(runs), list(needs)
        self._sources = [*listed, *needed]
        done = planning.find_done(listed, self.options, self._committed)
        found = "reused" if self.options.reuse else "cached"
        rows = [
            {"name": run.name, "state": found if run in done else "to run", "settings": summary(run)}
            for run in listed
        ]
        downloads = planning.downloads_for(run for run in listed if run not in done)
        downloads = list(
            dict.fromkeys([*downloads, *(text for source in needed for text in source.downloads())])
        )
        events.emit("plan", runs=rows, downloads=downloads)
        if rows:
            self.show(pd.DataFrame(rows))

    def run(self, runs: Iterable[Run]) -> Results:
        """Each run's record. Only what the store lacks is trained."""
        records = planning.complete(runs, self.options, self._committed)
        for run, record in records.items():
            folders.publish(run, record, self.results / "records")
        if self.options.reuse and records:
            self.note(
                "--reuse: records with the same settings were accepted, whatever code and data made them."
            )
        for record in records.values():
            if record.kept and record.settings.get("keep"):
                events.emit("note", text=f"Kept model: runs/{record.study}/{record.id}")
        self.records |= records
        return Results(records)

    def records_of(self, notebook: str) -> list[Record]:
        """The records behind another notebook's results in this profile; none if it hasn't run."""
        contents = read_contents(self.results).get(notebook)
        if contents is None:
            return []
        folders = [self.results / "records" / contents.study / name for name in contents.records]
        return [read_record(folder) for folder in folders if folder.is_dir()]

    def note(self, text: str) -> None:
        """Tell whoever started the run, in the notebook and on the terminal."""
        events.emit("note", text=text)
        display(HTML(f'<p class="mathjax_ignore"><em>{html.escape(text)}</em></p>'))

    def show(self, frame: pd.DataFrame, digits: int = 2) -> None:
        """Display a table without storing it."""
        frame = tables.flat(frame)
        plain = frame.to_string(index=False, na_rep="", float_format=f"{{:.{digits}f}}".format)
        display({"text/html": tables.to_html(frame, digits), "text/plain": plain}, raw=True)

    def table(self, name: str, frame: pd.DataFrame, caption: str, sources: Sources | None = None) -> None:
        """Store and display a table. `sources` are the runs or inputs behind it; by default, all."""
        exhibit = self._add(Exhibit(kind="table", name=name, caption=caption, stamp=self._stamp(sources)))
        if not self.options.dry_run:
            tables.write_table(self.results / f"{name}.csv", tables.flat(frame).assign(setup=exhibit.stamp))
        self.show(frame)
        display(caption_of(exhibit.caption, exhibit.stamp))

    def figure(self, name: str, figure: Figure, caption: str, sources: Sources | None = None) -> None:
        """Store and display a figure. Give a diagram no `sources`: an empty list."""
        exhibit = self._add(Exhibit(kind="figure", name=name, caption=caption, stamp=self._stamp(sources)))
        if not self.options.dry_run:
            figures.save_figure(figure, self.figures / name, exhibit.stamp)
            display(
                Image(data=(self.figures / f"{name}.png").read_bytes(), retina=False), caption_of(caption)
            )
        plt.close(figure)

    def scores(self, derived: Callable[[Record], Iterable[Score]] = lambda record: ()) -> None:
        """Write the notebook's rows of runs.csv: each record's own scores, and those `derived` from it."""
        rows = [
            run_row(record, score)
            for record in self.records.values()
            for score in [*record.scores, *derived(record)]
        ]
        self._replace_rows("runs.csv", pd.DataFrame(rows, columns=tables.RUN_COLUMNS))

    def claims(self, claims: Sequence[Claim]) -> None:
        """Write the notebook's rows of claims.csv, and display them."""
        stored = {f"{exhibit.name}.csv" for exhibit in self._contents.exhibits if exhibit.kind == "table"}
        for claim in claims:
            if claim.table and claim.table not in stored:
                raise unknown("table", claim.table, stored)
        if any(isinstance(source, Data) and source.sample for source in inputs_of(self._sources)):
            why = "no claim is judged on the built-in sample"
            claims = [
                not_tested(c.claim, why, published=c.published, role=c.role) if c.table else c for c in claims
            ]
        frame = pd.DataFrame(claims, columns=Claim._fields).astype({"seeds": "Int64"})
        frame.insert(0, "study", self._contents.study)
        self._replace_rows("claims.csv", frame)
        self.show(frame.drop(columns=["study", "table"]).astype({"seeds": "string"}).fillna({"seeds": ""}))

    def explore(self, draw: Callable[..., object], **controls: Any) -> None:
        """Call `draw` with the values of ipywidgets `controls` whenever they move; in a batch run, once."""

        def redraw(**values: Any) -> None:
            try:
                draw(**values)
            except InputError as error:
                if self.options.events:
                    raise
                print(error)
            for number in plt.get_fignums():
                display(plt.figure(number))
            plt.close("all")

        if self.options.events:
            redraw(**{name: control.value for name, control in controls.items()})
        else:
            import ipywidgets

            display(ipywidgets.interactive(redraw, **controls))

    def finish(self, deviations: Sequence[str] = ()) -> None:
        """The last call: list where we differ from the source, and hand the results to the report."""
        provenances = [record.provenance for record in self.records.values()]
        deviations = [*deviations, *mixed_arithmetic(self.records)]
        self._contents.deviations = deviations
        self._contents.records = [record.id for record in self.records.values()]
        self._contents.seconds = round(sum(provenance["seconds"] for provenance in provenances), 1)
        self._contents.hardware = sorted(
            {describe_hardware(provenance["hardware"]) for provenance in provenances}
        )
        if deviations:
            display(Markdown("\n".join(f"- {html.escape(text, quote=False)}" for text in deviations)))
        earlier = read_contents(self.results).get(self._contents.notebook)
        self._contents.write(self.results)
        # What an earlier run made and this one didn't would pass for current.
        for path in set(self._files(earlier)) - set(self._files(self._contents)):
            path.unlink(missing_ok=True)

    def _replace_rows(self, name: str, rows: pd.DataFrame) -> None:
        tables.replace_rows(self.results / name, self._contents.study, self._contents.notebook, rows)

    def _files(self, contents: Contents | None) -> Iterable[Path]:
        for exhibit in contents.exhibits if contents else []:
            folder, suffixes = (
                (self.results, ["csv"]) if exhibit.kind == "table" else (self.figures, ["png", "pdf"])
            )
            yield from (folder / f"{exhibit.name}.{suffix}" for suffix in suffixes)

    def _add(self, exhibit: Exhibit) -> Exhibit:
        others = [
            old for old in self._contents.exhibits if (old.kind, old.name) != (exhibit.kind, exhibit.name)
        ]
        self._contents.exhibits = [*others, exhibit]
        return exhibit

    def _stamp(self, sources: Sources | None) -> str:
        chosen = self._sources if sources is None else list(sources)
        runs, inputs = [source for source in chosen if isinstance(source, Run)], inputs_of(chosen)
        models = [run.identity().model for run in runs]
        models += [source.label for source in chosen if not isinstance(source, Run | Data)]
        parts = {
            "profile": [self.profile],
            "model": models,
            "data": describe_data([source for source in inputs if isinstance(source, Data)]),
            "seeds": [str(seed) for seed in sorted(run.seed for run in runs)],
        }
        return " · ".join(
            f"{name}: {', '.join(dict.fromkeys(values))}" for name, values in parts.items() if values
        )


def inputs_of(sources: Sequence[Run | Input]) -> list[Input]:
    runs = planning.with_parents(source for source in sources if isinstance(source, Run))
    return [source for source in sources if isinstance(source, Input)] + [
        i for run in runs for i in run.inputs()
    ]


def describe_data(data_sets: list[Data]) -> list[str]:
    """Sets with the same limits share one remark."""
    by_remark: dict[str, dict[str, None]] = {}
    for data in data_sets:
        limits = [f"{split} ≤ {rows}" for split in ("train", "test") if (rows := getattr(data, split))]
        remark = "built-in sample, model-written" if data.sample else ", ".join(limits) or "all rows"
        by_remark.setdefault(remark, {})[data.label] = None
    return [f"{', '.join(labels)} ({remark})" for remark, labels in by_remark.items()]


def describe_hardware(hardware: dict[str, Any]) -> str:
    threads = f", threads: {hardware['threads']}" if hardware["device"] == "cpu" else ""
    return f"{hardware['processes']} × {hardware['name']} ({hardware['auto_precision']}{threads})"


def mixed_clocks(timed: Mapping[str, Iterable[Record]]) -> str:
    """A sentence to append to a caption, if the named rows were not all timed on one kind of machine."""
    by_machine: dict[str, dict[str, None]] = {}
    for name, records in timed.items():
        for record in records:
            by_machine.setdefault(describe_hardware(record.provenance["hardware"]), {})[name] = None
    if len(by_machine) < 2:
        return ""
    where = "; ".join(f"{', '.join(names)} on {machine}" for machine, names in by_machine.items())
    return f" Times from unlike machines do not compare: {where}."


def mixed_arithmetic(records: dict[Run, Record]) -> list[str]:
    """A remark if precision `auto` meant one thing for some runs and another for the rest."""
    counts = Counter(
        record.provenance["hardware"]["auto_precision"]
        for run, record in records.items()
        if (recipe := getattr(run, "recipe", None)) and recipe.precision == "auto"
    )
    if len(counts) < 2:
        return []
    shares = " and ".join(f"{count} in {name}" for name, count in sorted(counts.items()))
    return [f"The runs come from unlike machines, {shares}, so two compared runs may differ in rounding too."]


def summary(run: Run) -> str:
    recipe = getattr(run, "recipe", None)
    return recipe.summary() if recipe else "no training"


def caption_of(caption: str, stamp: str = "") -> HTML:
    small = f"<br><small>{html.escape(stamp)}</small>" if stamp else ""
    return HTML(f'<p class="mathjax_ignore">{html.escape(caption)}{small}</p>')


def run_row(record: Record, score: Score) -> dict[str, object]:
    variant = ",".join(filter(None, [record.identity.variant, score.variant]))
    about = {
        "study": record.study,
        "run": record.id,
        "seed": record.seed,
        "commit": record.provenance["commit"],
    }
    return about | record.identity._asdict() | score._asdict() | {"variant": variant}
