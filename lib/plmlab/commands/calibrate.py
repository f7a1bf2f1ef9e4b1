"""`plmlab calibrate`: the measures, the temperature and a diagram for anyone's logits."""

import json
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plmlab.calibration.analysis import ece_estimate, measures_of
from plmlab.calibration.class_columns import HOW_TO_NAME
from plmlab.calibration.logit_files import Logits, read_logits
from plmlab.calibration.matching import by_seed, with_classes_of
from plmlab.calibration.measures import check_bins, reliability, top_label
from plmlab.errors import InputError
from plmlab.files import replacing
from plmlab.metrics.temperature import BoundWarning, Temperature, fit_temperature, supported_temperature

FOLDS = 5
PICTURES = (".png", ".pdf", ".svg")
LINES = {
    "Accuracy (%)": "{accuracy:.2%}",
    "Mean confidence (%)": "{confidence:.2%}",
    "ECE (%)": "{ece:.2%}",
    "  95% interval": "{ece_low:.2%} to {ece_high:.2%}",
    "  if perfectly calibrated": "{ece_floor:.2%}",
    "  in bins of equal mass": "{ece_mass:.2%}",
    "NLL": "{nll:.4f}",
    "Brier score": "{brier:.4f}",
}
JUDGED = {
    "test": "It is judged on the {rows:,} test rows, which did not fit it.",
    "cross-validation": "It is judged by cross-validation: each row is scaled by a fit to other rows.",
}


class Seeds(NamedTuple):
    """A file's seeds, which share their rows."""

    logits: np.ndarray
    """(seeds, rows, classes)"""
    labels: np.ndarray

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        return self.logits.reshape(-1, self.logits.shape[2]), np.tile(self.labels, len(self.logits))


def calibrate_file(
    file: Path,
    *,
    test: Path | None = None,
    as_json: bool = False,
    figure: Path | None = None,
    bins: int = 10,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> None:
    check_bins(bins)
    if figure and (figure.suffix.lower() not in PICTURES or figure.is_dir()):
        raise InputError(f"--figure takes a file that ends in .png, .pdf or .svg, not {figure}.")
    first = read_scored(file, columns, encoding)
    given = stacked(first)
    held_out = stacked(with_classes_of(first, read_scored(test, columns, encoding))) if test else None
    if held_out and same_rows(given, held_out):
        print(f"{test} holds the rows that fit the temperature, so it can't judge it.", file=sys.stderr)
        held_out = None

    temperature, why_none = fit(given)
    scaled = None
    if not why_none:
        scaled = (
            held_out._replace(logits=held_out.logits / temperature) if held_out else cross_validated(given)
        )
    report = {
        **sizes(given),
        "classes": len(first.classes),
        "bins": bins,
        **measured(given, bins),
        "temperature": temperature,
        "why_no_temperature": why_none or None,
        "judged_on": None if why_none else "test" if held_out else "cross-validation",
        "test": sizes(held_out) | measured(held_out, bins) if held_out else None,
        "scaled": measured(scaled, bins) if scaled else None,
    }
    if figure:
        save_diagram(figure, (test if test and held_out else file).name, held_out or given, scaled, bins)
    if as_json and why_none:
        print(why_none, file=sys.stderr)
    print(json.dumps(report, indent=1) if as_json else as_text(report))


def read_scored(path: Path, columns: Mapping[str, str] | None, encoding: str | None) -> Logits:
    found = read_logits(path, columns, encoding)
    for note in found.notes:
        print(note, file=sys.stderr)
    if not found.logits.size:
        raise InputError(f"{path} has predicted labels, but no scores for two classes or more. {HOW_TO_NAME}")
    return found


def stacked(file: Logits) -> Seeds:
    parts = list(by_seed(file).values())
    return Seeds(np.stack([part.logits for part in parts]), parts[0].labels)


def same_rows(first: Seeds, second: Seeds) -> bool:
    """In any order."""
    if first.logits.shape != second.logits.shape:
        return False
    weights = np.random.default_rng(0).normal(size=first.logits.shape[2])
    digests = [np.sort(file.logits.clip(-1e6) @ weights + file.labels, None) for file in (first, second)]
    return np.allclose(digests[0], digests[1], rtol=0, atol=1e-4)  # a copy may be rounded


def fit(seeds: Seeds) -> Temperature:
    """One temperature for all seeds. They repeat the rows, so one seed alone must have enough of them."""
    one = supported_temperature(seeds.logits[0], seeds.labels)
    return one if one.why_none or len(seeds.logits) == 1 else supported_temperature(*seeds.pooled())


def cross_validated(seeds: Seeds) -> Seeds:
    """Each row's logits over a temperature that other rows fitted."""
    folds = np.random.default_rng(0).permutation(len(seeds.labels)) % FOLDS
    others = (Seeds(seeds.logits[:, folds != fold], seeds.labels[folds != fold]) for fold in range(FOLDS))
    with warnings.catch_warnings(action="ignore", category=BoundWarning):
        fitted = np.array([fit_temperature(*part.pooled()) for part in others])
    return seeds._replace(logits=seeds.logits / fitted[folds, None])


def sizes(seeds: Seeds) -> dict[str, float]:
    return {"rows": len(seeds.logits) * len(seeds.labels), "seeds": len(seeds.logits)}


def measured(seeds: Seeds, bins: int) -> dict[str, float]:
    """The mean over seeds. The interval counts a row once, however many seeds scored it."""
    each = [measures_of(logits, seeds.labels, bins) for logits in seeds.logits]
    means = {name: float(np.mean([measures[name] for measures in each])) for name in each[0]}
    ece = ece_estimate(dict(enumerate(top_label(z, seeds.labels) for z in seeds.logits)), bins).on_rows
    low, high = (ece.low, ece.high) if ece.rows > 1 else (0.0, 1.0)
    return means | {"ece_low": max(low, 0.0), "ece_high": min(high, 1.0)}


def as_text(report: dict[str, Any]) -> str:
    columns = {"as given": report, "test, as given": report["test"]}
    columns["test, scaled" if report["test"] else "scaled"] = report["scaled"]
    shown = {name: values for name, values in columns.items() if values}
    rows = {"": list(shown)}
    for name, form in LINES.items():
        rows[name] = [form.format(**values).replace("%", "") for values in shown.values()]
    lines = [f"Rows: {report['rows']:,}. Classes: {report['classes']:,}. Bins: {report['bins']:,}."]
    if (seeds := report["seeds"]) > 1:
        lines.append(
            f"They are {seeds} seeds of {report['rows'] // seeds:,} rows. Each measure is their mean."
        )
    lines += ["", *(name.ljust(26) + "".join(c.rjust(18) for c in cells) for name, cells in rows.items()), ""]
    if report["why_no_temperature"]:
        return "\n".join([*lines, report["why_no_temperature"]])
    lines.append(f"Temperature: {report['temperature']:.4f}. Divide the logits by it before softmax.")
    return "\n".join([*lines, JUDGED[report["judged_on"]].format(**(report["test"] or report))])


def save_diagram(path: Path, title: str, judged: Seeds, scaled: Seeds | None, bins: int) -> None:
    from matplotlib.figure import Figure  # slow to import, and seldom needed

    from plmlab.calibration.diagrams import draw_reliability
    from plmlab.reporting.figures import use_style

    use_style()
    figure = Figure(figsize=(4.2, 5))
    top, bottom = figure.subplots(2, height_ratios=[3, 1])
    curves = {}
    for name, seeds in {"as given": judged, "scaled": scaled}.items():
        if seeds:
            ece = np.mean([reliability(*top_label(z, seeds.labels), bins).ece for z in seeds.logits])
            curves[f"{name}: ECE {ece:.2%}"] = reliability(*top_label(*seeds.pooled()), bins)
    draw_reliability(top, bottom, curves)
    repeats = f" × {len(judged.logits)} seeds" if len(judged.logits) > 1 else ""
    top.set_title(f"{title}, {len(judged.labels):,} rows{repeats}")
    with replacing(path) as scratch:
        figure.savefig(scratch)
