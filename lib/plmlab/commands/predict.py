"""`plmlab predict`: a kept classifier's answers to a file, with calibrated confidence."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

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
    from plmlab.training.scoring import predict_logits

    classifier, temperature = load_classifier(folder)
    task, gold = ("label", "label") if classifier.form.kind == "label" else ("choice", "answer")
    examples = read_examples(file, task, columns=columns, answer_format=answer_format, encoding=encoding)
    if task == "label":
        check_texts(examples, classifier.form.texts, file)
    items = classifier.encode([replace(example, **{gold: None}) for example in examples])
    # In bfloat16 a row's confidence would depend on the rows that share its batch.
    logits = predict_logits(classifier, items, precision="float32").astype(np.float64)
    chosen, confidence = logits.argmax(1), softmax(logits / temperature, axis=1).max(1)
    names = classifier.form.labels
    frame = label_table(examples, chosen, names) if task == "label" else answer_table(examples, chosen)
    frame["confidence"] = confidence

    if folder.name == "model" and run not in (folder.parent.name, str(folder), str(folder.parent)):
        say(f"Run: {folder.parent.name}")
    if cut := sum(item.cut for item in items):
        say(f"{cut:,} of {len(items):,} rows were too long for the model, and were cut.")
    if temperature in (1, HIGHEST):
        say("The confidence is not calibrated: the run's dev rows could not support a temperature.")
    given = [row.label if task == "label" else given_answer(row) for row in examples]
    if any(given):
        frame["gold"] = given
        if task == "label":
            hits = label_hits(examples, chosen, names)
        else:
            hits = [ours == right for ours, right in zip(frame["answer"], given, strict=True) if right]
        if hits:
            say(f"Accuracy: {np.mean(hits):.1%} on the {len(hits):,} rows with a gold {gold}.")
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


def label_hits(rows: Sequence[Labelled], chosen: np.ndarray, names: Sequence[str]) -> list[bool]:
    """For each row whose gold label the model knows. The other labels are named."""
    keys = [label_key(name) for name in names]
    gold = [
        (row.label, label_key(row.label), index) for row, index in zip(rows, chosen, strict=True) if row.label
    ]
    if strange := Counter(label for label, key, _ in gold if key not in keys):
        say(
            f"{strange.total():,} of {len(gold):,} gold labels are unknown to the model, and are not scored: "
            f"{listed(map(repr, strange))}. It knows {listed(map(repr, names))}."
        )
    return [key == keys[index] for _, key, index in gold if key in keys]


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
