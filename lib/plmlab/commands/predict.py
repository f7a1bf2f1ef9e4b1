"""`plmlab predict`: a kept classifier's answers to a file, with calibrated confidence."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from plmlab.data import Choice, Labelled, read_examples
from plmlab.errors import InputError
from plmlab.files import write_text
from plmlab.metrics.temperature import at_bound
from plmlab.options import project_folder
from plmlab.reporting.tables import to_csv
from plmlab.training.store.record import RECORD

HOW_TO_KEEP = "Run its notebook with `--set keep=true`."
NOT_CSV = (".xlsx", ".xls", ".json", ".jsonl", ".parquet", ".tsv", ".gz")
LISTED = 20


def predict_file(
    run: str,
    file: Path,
    *,
    out: Path | None = None,
    output: Path | None = None,
    columns: Mapping[str, str] | None = None,
    answer_format: str = "auto",
) -> None:
    if output:
        check_output(output, file)
    folder = find_model(run, (out or project_folder()).expanduser() / "runs")
    if not file.is_file():
        raise InputError(f"There is no file {file}.")

    # Imported only now, so that a wrong name is refused at once.
    from plmlab.training.scoring import predict_logits

    classifier, temperature = load_classifier(folder)
    task, gold = ("label", "label") if classifier.form.kind == "label" else ("choice", "answer")
    examples = read_examples(file, task, columns=columns, answer_format=answer_format)
    items = classifier.encode([replace(example, **{gold: None}) for example in examples])
    # In bfloat16 a row's confidence would depend on the rows that share its batch.
    logits = predict_logits(classifier, items, precision="float32").astype(np.float64)
    chosen, confidence = logits.argmax(1), softmax(logits / temperature, axis=1).max(1)
    if task == "label":
        frame, given = label_table(examples, chosen, classifier.form.labels), [row.label for row in examples]
    else:
        frame, given = answer_table(examples, chosen), [given_answer(row) for row in examples]
    frame["confidence"] = confidence

    if folder.name == "model" and run not in (folder.parent.name, str(folder), str(folder.parent)):
        print(f"Run: {folder.parent.name}", file=sys.stderr)
    if warning := at_bound(temperature):
        print(f"{warning} Don't trust the confidence; a larger dev set may mend it.", file=sys.stderr)
    if hits := [own == right for own, right in zip(frame[gold], given, strict=True) if right is not None]:
        frame["gold"] = given
        print(f"Accuracy: {np.mean(hits):.1%} on the {len(hits):,} rows with a gold {gold}.", file=sys.stderr)
    if output:
        write_text(output, to_csv(frame))
        print(f"Wrote {len(frame):,} rows to {output}.", file=sys.stderr)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(to_csv(frame).encode())  # UTF-8, whatever the terminal's encoding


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
            kept = [folder for folder in runs if (folder / "model").is_dir()]
            hint = f"Kept models: {names_of(kept)}." if kept else f"No run there kept a model. {HOW_TO_KEEP}"
            raise InputError(f"No run {run!r} in {store} (`--out` names another folder). {hint}")
    kept = [folder for folder in matches if (folder / "model").is_dir()]
    if not kept:
        raise InputError(f"The run {matches[0].name} kept no model. {HOW_TO_KEEP}")
    if len(kept) > 1:
        raise InputError(f"{run!r} is part of {len(kept)} kept runs' ids. Choose one: {names_of(kept)}.")
    return kept[0] / "model"


def names_of(folders: Sequence[Path]) -> str:
    more = f" and {len(folders) - LISTED} more" if len(folders) > LISTED else ""
    return ", ".join(folder.name for folder in folders[:LISTED]) + more


def load_classifier(folder: Path) -> tuple[Any, float]:
    from safetensors import SafetensorError

    from plmlab.models.kept import DESCRIPTION, load_kept

    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} holds no kept classifier. Only those answer questions or label texts.")
    try:
        return load_kept(folder.resolve())
    except InputError:
        raise
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(
            f"The model in {folder} is damaged ({error}). Train it again with --force."
        ) from error


def label_table(rows: Sequence[Labelled], chosen: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    columns: dict[str, list[Any]] = {"text": [row.text for row in rows]}
    if any(row.text_pair for row in rows):
        columns["text_pair"] = [row.text_pair for row in rows]
    return pd.DataFrame(columns | {"label": [names[index] for index in chosen]})


def answer_table(rows: Sequence[Choice], chosen: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "question": [row.question for row in rows],
            "option": [ascii_uppercase[i] if i < len(ascii_uppercase) else str(i + 1) for i in chosen],
            "answer": [row.options[index] for row, index in zip(rows, chosen, strict=True)],
        }
    )


def given_answer(row: Choice) -> str | None:
    return None if row.answer is None else row.options[row.answer]
