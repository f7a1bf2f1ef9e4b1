"""A notebook's exhibits, held until it ends, so that one that fails or is stopped replaces nothing."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from plmlab.files import replacing
from plmlab.reporting import tables
from plmlab.reporting.contents import Contents, Exhibit, read_contents
from plmlab.training.run import Run
from plmlab.training.store import folders
from plmlab.training.store.record import Record


class Draft:
    def __init__(self, notebook: str, study: str) -> None:
        self.contents = Contents(notebook=notebook, study=study)
        self.shared_rows: dict[str, pd.DataFrame] = {}  # for runs.csv and claims.csv
        self._files: dict[tuple[str, str], bytes] = {}

    def add(self, exhibit: Exhibit, files: Mapping[str, bytes]) -> None:
        """With its files by suffix. A cell that is run again replaces what it added before."""
        others = [
            old for old in self.contents.exhibits if (old.kind, old.name) != (exhibit.kind, exhibit.name)
        ]
        self.contents.exhibits = [*others, exhibit]
        folder = "results" if exhibit.kind == "table" else "figures"
        self._files |= {(folder, f"{exhibit.name}.{suffix}"): data for suffix, data in files.items()}

    def store(self, out: Path, place: str, records: Mapping[Run, Record]) -> None:
        """Replace the notebook's results in this place."""
        results = out / "results" / place
        before = set(files_in(out, place))
        with ExitStack() as renames:  # each file takes its name only once all are written
            for (folder, name), data in self._files.items():
                renames.enter_context(replacing(out / folder / place / name)).write_bytes(data)
            for run, record in records.items():
                folders.publish(run, record, results / "records")
            for name, rows in self.shared_rows.items():
                tables.replace_rows(results / name, self.contents.study, self.contents.notebook, rows)
            self.contents.write(results)
        for path in before - set(files_in(out, place)):  # it would pass for current
            path.unlink(missing_ok=True)


def retire(out: Path, place: str, notebook: str) -> None:
    """Remove the results of a notebook whose parts have stored theirs. Its records stay."""
    results = out / "results" / place
    before, study = set(files_in(out, place)), read_contents(results)[notebook].study
    for shared in filter(Path.exists, (results / "runs.csv", results / "claims.csv")):
        no_rows = pd.DataFrame(columns=tables.read_text_table(shared).columns)
        tables.replace_rows(shared, study, notebook, no_rows)
    (results / "contents" / f"{notebook}.json").unlink()
    copies = {results / "notebooks" / f"{notebook}.ipynb", results / "site" / f"{notebook}.html"}
    for path in copies | (before - set(files_in(out, place))):
        path.unlink(missing_ok=True)


def files_in(out: Path, place: str) -> Iterator[Path]:
    """The files that we make of the exhibits that a place lists, the report's copies included."""
    results, figures = out / "results" / place, out / "figures" / place
    for contents in read_contents(results).values():
        for exhibit in contents.exhibits:
            suffixes = {"csv": results, "tex": results / "latex"}
            suffixes = suffixes if exhibit.kind == "table" else {"png": figures, "pdf": figures}
            for suffix, folder in suffixes.items():
                yield folder / f"{exhibit.name}.{suffix}"
                yield results / "site" / "files" / f"{exhibit.name}.{suffix}"
