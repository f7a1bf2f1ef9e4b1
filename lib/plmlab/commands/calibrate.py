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
from plmlab.metrics.temperature import AT_BOUND, FEWEST_MISTAKES, FEWEST_ROWS, BoundWarning, fit_temperature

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
    "test": "It is judged on the test rows, which did not fit it.",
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
    files = [read_logits(path, columns, encoding) for path in filter(None, [file, test])]
    for unscored in (found.source for found in files if not found.logits.size):
        raise InputError(f"{unscored} has predicted labels, but no scores for its classes. {HOW_TO_NAME}")
    given = stacked(files[0])
    held_out = stacked(with_classes_of(*files)) if test else None
    if held_out and same_rows(given, held_out):
        print(f"{test} holds the rows that fit the temperature, so it can't judge it.", file=sys.stderr)
        held_out = None

    temperature, scaled = fitted(given), None
    if temperature not in AT_BOUND:
        scaled = Seeds(held_out.logits / temperature, held_out.labels) if held_out else cross_validated(given)
    report = {
        **measured(given, bins),
        "classes": given.logits.shape[2],
        "bins": bins,
        "temperature": 1.0 if temperature in AT_BOUND else temperature,
        "temperature_warning": warning_about(temperature, given),
        "judged_on": scaled and ("test" if held_out else "cross-validation"),
        "test": held_out and measured(held_out, bins),
        "scaled": scaled and measured(scaled, bins),
    }
    if figure:
        save_diagram(figure, (test if test and held_out else file).name, held_out or given, scaled, bins)
    if as_json and report["temperature_warning"]:
        print(report["temperature_warning"], file=sys.stderr)
    print(json.dumps(report, indent=1) if as_json else as_text(report))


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


def fitted(seeds: Seeds) -> float:
    """One temperature for all seeds. It may lie at a bound."""
    with warnings.catch_warnings(action="ignore", category=BoundWarning):
        return fit_temperature(*seeds.pooled())


def warning_about(temperature: float, seeds: Seeds) -> str | None:
    if temperature in AT_BOUND:
        return f"No temperature was fitted: {AT_BOUND[temperature]}."
    # Seeds repeat the rows, so one alone must have enough of them.
    rows, mistakes = len(seeds.labels), round((seeds.logits.argmax(2) != seeds.labels).sum(1).mean())
    if rows >= FEWEST_ROWS and mistakes >= FEWEST_MISTAKES:
        return None
    return (
        f"Too few rows to trust this temperature: that takes {FEWEST_ROWS} rows with {FEWEST_MISTAKES} "
        f"mistakes among them, and there are {rows:,} with {mistakes:,}."
    )


def cross_validated(seeds: Seeds) -> Seeds | None:
    """Each row's logits over the temperature that other rows fitted, or as they are if those fitted none."""
    if len(seeds.labels) < 2:
        return None
    folds = np.random.default_rng(0).permutation(len(seeds.labels)) % FOLDS
    each = [
        fitted(Seeds(seeds.logits[:, folds != fold], seeds.labels[folds != fold])) for fold in range(FOLDS)
    ]
    temperatures = np.where(np.isin(each, list(AT_BOUND)), 1, each)
    return Seeds(seeds.logits / temperatures[folds, None], seeds.labels)


def measured(seeds: Seeds, bins: int) -> dict[str, float]:
    """The mean over seeds. The interval counts a row once, however many seeds scored it."""
    each = [measures_of(logits, seeds.labels, bins) for logits in seeds.logits]
    means = {name: float(np.mean([measures[name] for measures in each])) for name in each[0]}
    ece = ece_estimate(dict(enumerate(top_label(z, seeds.labels) for z in seeds.logits)), bins).on_rows
    low, high = (ece.low, ece.high) if ece.rows > 1 else (0.0, 1.0)
    sizes = {"rows": len(each) * len(seeds.labels), "seeds": len(each)}
    return sizes | means | {"ece_low": max(low, 0.0), "ece_high": min(high, 1.0)}


def as_text(report: dict[str, Any]) -> str:
    columns = {"as given": report, "test, as given": report["test"]}
    columns["test, scaled" if report["test"] else "scaled"] = report["scaled"]
    shown = {name: values for name, values in columns.items() if values}
    rows = {"": list(shown)}
    for name, form in LINES.items():
        rows[name] = [form.format(**values).replace("%", "") for values in shown.values()]
    lines = [f"Rows: {report['rows']:,}. Classes: {report['classes']:,}. Bins: {report['bins']:,}."]
    if (seeds := report["seeds"]) > 1:
        lines.append(f"Each measure is the mean of {seeds} seeds of {report['rows'] // seeds:,} rows.")
    lines += ["", *(name.ljust(26) + "".join(c.rjust(18) for c in cells) for name, cells in rows.items()), ""]
    if report["scaled"] or report["temperature"] != 1:
        lines.append(f"Temperature: {report['temperature']:.4f}. Divide the logits by it before softmax.")
    return "\n".join(
        [*lines, *filter(None, [JUDGED.get(report["judged_on"]), report["temperature_warning"]])]
    )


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
