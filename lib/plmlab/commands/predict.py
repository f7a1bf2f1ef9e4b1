"""`plmlab predict`: a kept classifier's answers to a file, with calibrated confidence."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import pandas as pd
from scipy.special import softmax

from plmlab.data import Choice, Labelled, label_key, read_examples
from plmlab.errors import InputError
from plmlab.files import write_text
from plmlab.metrics.temperature import HIGHEST
from plmlab.options import project_folder
from plmlab.reporting.tables import to_csv
from plmlab.training.store.record import RECORD

HOW_TO_KEEP = "Run its notebook with `--set keep=true`."
NOT_CSV = (".xlsx", ".xls", ".json", ".jsonl", ".parquet", ".tsv", ".gz")
LISTED = 20
Marked = tuple[pd.DataFrame, list[bool]]
"""The table of predictions, and whether each one that has a gold answer is right."""


def predict_file(
    run: str,
    file: Path,
    *,
    out: Path | None = None,
    output: Path | None = None,
    columns: Mapping[str, str] | None = None,
    answer_format: str = "auto",
    encoding: str | None = None,
) -> None:
    if output:
        check_output(output, file)
    folder = find_model(run, (out or project_folder()).expanduser() / "runs")
    if not file.is_file():
        raise InputError(f"There is no file {file}.")

    # Imported only now, so that a wrong name is refused at once.
    from safetensors import SafetensorError

    from plmlab.models.kept import DESCRIPTION, load_kept
    from plmlab.training.scoring import predict_logits

    if not (folder / DESCRIPTION).is_file():
        from plmlab.commands.translate import is_translator, translate_file

        if not is_translator(folder):
            raise InputError(f"{folder} holds no kept classifier or translator.")
        return write_frame(translate_file(folder, file, output, columns, encoding), output)
    try:
        classifier, temperature = load_kept(folder.resolve())
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        damaged = InputError(f"The model in {folder} is damaged ({error}). Train it again with --force.")
        raise error if isinstance(error, InputError) else damaged from None
    form = classifier.form
    task, gold = ("label", "label") if form.kind == "label" else ("choice", "answer")
    rows = read_examples(file, task, columns=columns, answer_format=answer_format, encoding=encoding)
    if task == "label":
        check_texts(rows, form.texts, file)
    items = classifier.encode([replace(row, **{gold: None}) for row in rows])
    # In bfloat16 a row's confidence would depend on the rows that share its batch.
    logits = predict_logits(classifier, items, precision="float32").astype(np.float64)
    chosen, confidence = logits.argmax(1), softmax(logits / temperature, axis=1).max(1)

    if folder.name == "model" and run not in (folder.parent.name, str(folder), str(folder.parent)):
        say(f"Run: {folder.parent.name}")
    if cut := sum(item.cut for item in items):
        say(f"{cut:,} of {len(items):,} rows were too long for the model, and were cut.")
    if temperature in (1, HIGHEST):
        say("The confidence is not calibrated: the run's dev rows could not support a temperature.")
    frame, hits = labelled(rows, chosen, form.labels) if task == "label" else answered(rows, chosen)
    if hits:
        say(f"Accuracy: {np.mean(hits):.1%} on the {len(hits):,} rows with a gold {gold}.")
    frame.insert(frame.columns.get_loc("gold"), "confidence", confidence)
    write_frame(frame.dropna(axis="columns", how="all"), output)  # no second text, or no gold


def write_frame(frame: pd.DataFrame, output: Path | None) -> None:
    if output:
        write_text(output, to_csv(frame))
        say(f"Wrote {len(frame):,} rows to {output}.")
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(to_csv(frame).encode())  # UTF-8, whatever the terminal's encoding


def say(text: str) -> None:
    print(text, file=sys.stderr)


def check_texts(rows: Sequence[Labelled], taken: int | None, file: Path) -> None:
    paired = any(row.text_pair for row in rows)
    if taken == 2 and not paired:
        raise InputError(
            f"This model takes two texts a row, and only one was found in {file}. "
            "Name the second one's column with `--column text_pair=NAME`."
        )
    if taken == 1 and paired:
        raise InputError(
            f"This model takes one text a row, and {file} has two. "
            "Leave the second out with `--column text_pair=`."
        )
    if taken is None and not paired:
        say(
            "One text a row was read. This model does not record how many it takes: "
            "if it learnt from pairs, name the second with `--column text_pair=NAME`."
        )


def check_output(output: Path, file: Path) -> None:
    if output.is_dir():
        raise InputError(f"--output takes a file, but {output} is a folder.")
    if output.exists() and file.exists() and output.samefile(file):
        raise InputError(f"--output would overwrite {file}, the file to answer. Choose another name.")
    if output.suffix.lower() in NOT_CSV:
        raise InputError(f"--output writes CSV, so its name can't end in {output.suffix}.")


def find_model(run: str, store: Path) -> Path:
    """The model of `run`: an id, a part of one that no other kept run has, or a folder."""
    given = Path(run).expanduser()
    if (given / "config.json").is_file():
        return given
    if (given / RECORD).is_file():
        matches = [given]
    else:
        runs = sorted(path.parent for path in store.glob(f"*/[!.]*/{RECORD}"))
        matches = [folder for folder in runs if folder.name == run]
        matches = matches or [folder for folder in runs if run and run.casefold() in folder.name.casefold()]
        if not matches:
            ids = listed(folder.name for folder in runs if (folder / "model").is_dir())
            hint = f"Kept models: {ids}." if ids else f"No run there kept a model. {HOW_TO_KEEP}"
            raise InputError(f"No run {run!r} in {store} (`--out` names another folder). {hint}")
    kept = [folder for folder in matches if (folder / "model").is_dir()]
    if not kept:
        raise InputError(f"The run {matches[0].name} kept no model. {HOW_TO_KEEP}")
    if len(kept) > 1:
        ids = listed(folder.name for folder in kept)
        raise InputError(f"{run!r} is part of {len(kept)} kept runs' ids. Choose one: {ids}.")
    return kept[0] / "model"


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED} more" if len(names) > LISTED else "")


def labelled(rows: Sequence[Labelled], chosen: np.ndarray, names: Sequence[str]) -> Marked:
    """A gold label that the model doesn't know is named, and not marked."""
    frame = pd.DataFrame(
        {"text": row.text, "text_pair": row.text_pair, "label": names[index], "gold": row.label}
        for row, index in zip(rows, chosen, strict=True)
    )
    given = frame.dropna(subset="gold")
    ours, gold = given["label"].map(label_key), given["gold"].map(label_key)
    known = gold.isin([label_key(name) for name in names])
    if strange := given["gold"][~known].tolist():
        say(
            f"{len(strange):,} of {len(gold):,} gold labels are unknown to the model, and are not scored: "
            f"{listed(map(repr, dict.fromkeys(strange)))}. It knows {listed(map(repr, names))}."
        )
    return frame, (ours == gold)[known].tolist()


def answered(rows: Sequence[Choice], chosen: np.ndarray) -> Marked:
    frame = pd.DataFrame(
        {
            "question": row.question,
            "option": ascii_uppercase[index : index + 1] or str(index + 1),
            "answer": row.options[index],
            "gold": None if row.answer is None else row.options[row.answer],
        }
        for row, index in zip(rows, chosen, strict=True)
    )
    return frame, (frame["answer"] == frame["gold"])[frame["gold"].notna()].tolist()
