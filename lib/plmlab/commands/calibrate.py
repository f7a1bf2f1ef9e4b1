"""`plmlab calibrate`: the measures, the temperature and a diagram for anyone's logits."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from plmlab.calibration.analysis import ece_estimate, measures_of, quiet_fit
from plmlab.calibration.logit_files import Logits, read_logits, with_classes_of
from plmlab.calibration.measures import check_bins, reliability, top_label
from plmlab.errors import InputError
from plmlab.files import replacing
from plmlab.metrics.temperature import at_bound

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
    None: "A single row leaves none to judge it on.",
}


def calibrate_file(
    file: Path, *, test: Path | None = None, as_json: bool = False, figure: Path | None = None, bins: int = 10
) -> None:
    check_bins(bins)
    if figure and (figure.suffix.lower() not in PICTURES or figure.is_dir()):
        raise InputError(f"--figure takes a file that ends in .png, .pdf or .svg, not {figure}.")
    own = read_logits(file)
    other = with_classes_of(own, read_logits(test)) if test else None
    notes = [*own.notes, *(other.notes if other else ())]
    if other and same_rows(own, other):
        notes.append(f"{other.path.name} holds the rows that fit the temperature, so it can't judge it.")
        other = None

    temperature = quiet_fit(own.logits, own.labels)
    judged = other or own
    scaled = other.logits / temperature if other else cross_validated(own.logits, own.labels)
    report = {
        "rows": len(own.labels),
        "classes": own.logits.shape[1],
        "bins": bins,
        **measured(own.logits, own.labels, bins),
        "temperature": temperature,
        "judged_on": "test" if other else None if scaled is None else "cross-validation",
        "test": {"rows": len(other.labels), **measured(other.logits, other.labels, bins)} if other else None,
        "scaled": None if scaled is None else measured(scaled, judged.labels, bins),
    }
    for note in filter(None, [*notes, at_bound(temperature)]):
        print(note, file=sys.stderr)
    if figure:
        save_diagram(figure, judged, scaled, bins)
    print(json.dumps(report, indent=1) if as_json else as_text(report))


def same_rows(first: Logits, second: Logits) -> bool:
    """In any order."""
    if first.logits.shape != second.logits.shape:
        return False
    weights = np.random.default_rng(0).normal(size=first.logits.shape[1])
    digests = [np.sort(file.logits.clip(-1e6) @ weights + file.labels) for file in (first, second)]
    return np.allclose(digests[0], digests[1], rtol=0, atol=1e-4)  # a copy may be rounded


def cross_validated(logits: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Each row's logits over a temperature that other rows fitted. None for a single row."""
    if len(labels) < 2:
        return None
    folds = np.random.default_rng(0).permutation(len(labels)) % FOLDS
    fitted = [quiet_fit(logits[folds != fold], labels[folds != fold]) for fold in range(folds.max() + 1)]
    return logits / np.array(fitted)[folds, None]


def measured(logits: np.ndarray, labels: np.ndarray, bins: int) -> dict[str, float]:
    interval = ece_estimate([top_label(logits, labels)], bins).on_rows
    return measures_of(logits, labels, bins) | {"ece_low": interval.low, "ece_high": interval.high}


def as_text(report: dict[str, Any]) -> str:
    columns = {"as given": report, "test, as given": report["test"]}
    columns["test, scaled" if report["test"] else "scaled"] = report["scaled"]
    shown = {name: values for name, values in columns.items() if values}
    rows = {"": list(shown)}
    for name, form in LINES.items():
        rows[name] = [form.format(**values).replace("%", "") for values in shown.values()]
    return "\n".join(
        [
            f"Rows: {report['rows']:,}. Classes: {report['classes']:,}. Bins: {report['bins']:,}.\n",
            *(name.ljust(26) + "".join(cell.rjust(18) for cell in cells) for name, cells in rows.items()),
            f"\nTemperature: {report['temperature']:.4f}. Divide the logits by it before softmax.",
            JUDGED[report["judged_on"]].format(**(report["test"] or report)),
        ]
    )


def save_diagram(path: Path, judged: Logits, scaled: np.ndarray | None, bins: int) -> None:
    from matplotlib.figure import Figure  # slow to import, and seldom needed

    from plmlab.calibration.diagrams import draw_reliability
    from plmlab.reporting.figures import use_style

    use_style()
    figure = Figure(figsize=(4.2, 5))
    top, bottom = figure.subplots(2, height_ratios=[3, 1])
    curves = {}
    for name, logits in {"as given": judged.logits, "scaled": scaled}.items():
        if logits is not None:
            curve = reliability(*top_label(logits, judged.labels), bins)
            curves[f"{name}: ECE {curve.ece:.2%}"] = curve
    draw_reliability(top, bottom, curves)
    top.set_title(f"{judged.path.name}, {len(judged.labels):,} rows")
    with replacing(path) as scratch:
        figure.savefig(scratch)
