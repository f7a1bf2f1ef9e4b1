"""A user's folder, with a small model-written file for each name that the release's docs mention."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from plmlab.models.source import Model

ROWS = range(40)
QUESTIONS = [(f"What follows {n}?", f"no. {n + 1}", f"no. {n + 2}", f"no. {n + 3}") for n in ROWS]
TABLES = {
    ("questions.csv", "questions.xlsx", "new_questions.csv"): pd.DataFrame(
        [(*row, "A") for row in QUESTIONS], columns=["question", "A", "B", "C", "answer"]
    ),
    ("quiz.xlsx",): pd.DataFrame(
        [(*row, "A") for row in QUESTIONS], columns=["Frage", "eins", "zwei", "drei", "Lösung"]
    ),
    ("reviews.csv", "tweets.csv", "intents.csv", "test.de.csv", "new.csv"): pd.DataFrame(
        [(f"turn lamp {n} {label}", label) for n in ROWS for label in ("on", "off")],
        columns=["text", "label"],
    ),
    ("pairs.csv",): pd.DataFrame([(f"room {n}", f"Zimmer {n}") for n in ROWS], columns=["source", "target"]),
    ("logits.csv",): pd.DataFrame({"label": ["cat", "dog"], "cat": [2.0, 0.5], "dog": [0.0, 1.5]}),
}
TEXTS = {"manuals.en": "page", "manuals.fr": "la page", "news.en": "day", "news.de": "Tag"}
MODELS = {"google-t5/t5-small": "tiny-t5", "my-marian": "tiny-marian"}


@pytest.fixture(scope="session")
def users_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    for names, table in TABLES.items():
        for name in names:
            (table.to_excel if name.endswith(".xlsx") else table.to_csv)(folder / name, index=False)
    for name, word in TEXTS.items():
        (folder / name).write_text("".join(f"{word} {n} .\n" for n in ROWS))
    for name, tiny in MODELS.items():
        model = Model(name=tiny, kind="seq2seq")
        model.load().save_pretrained(folder / name)
        model.tokenizer().save_pretrained(folder / name)
    (folder / "notes").mkdir()
    (folder / "notes" / "trips.txt").write_text("The ferry will leave at nine.\n\nThe shop is shut today.\n")
    np.savez(folder / "logits.npz", logits=np.tile([2.0, 0.0], (40, 1)), labels=[0, 0, 0, 1] * 10)
    (folder / "data" / "massive").mkdir(parents=True)
    spanish = [
        {"partition": split, "intent": intent, "utt": f"{intent} {split} {n}"}
        for n, split in enumerate(["train", "train", "dev", "test"])
        for intent in ("luz", "hora")
    ]
    (folder / "data" / "massive" / "es-ES.jsonl").write_text("\n".join(map(json.dumps, spanish)))
    # With notebooks of its own, the folder is the project, and nothing is written into the checkout.
    shutil.copytree(Path(__file__).parents[2] / "notebooks", folder / "notebooks")
    return folder


@pytest.fixture(autouse=True)
def folder(users_files, tmp_path, monkeypatch):
    copy = shutil.copytree(users_files, tmp_path / "study")
    monkeypatch.chdir(copy)
    monkeypatch.setenv("PLMLAB_DATA", str(copy / "data"))
    monkeypatch.setenv("PLMLAB_OPTIONS", "{}")
    return copy
