"""A linear classifier on a frozen encoder's sentence vectors: the cheapest way to carry labels over."""

import time
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from plmlab.crosslingual.metrics import macro_f1
from plmlab.crosslingual.retrieval import BATCH_TOKENS, MAX_LENGTH
from plmlab.crosslingual.transfer import joint_label
from plmlab.data import Data, Labelled, label_key
from plmlab.errors import InputError
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import sentence_vectors

C_VALUES = (0.001, 0.003, 0.01, 0.03, 0.1, 1.0)


def fit_linear(vectors: np.ndarray, labels: Sequence[str] | np.ndarray, c: float) -> Pipeline:
    """Fit a logistic regression on standardised vectors. A smaller `c` regularises more."""
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=500, tol=1e-3))
    return classifier.fit(vectors, labels)


def labelled_texts(split: str, *sets: Data) -> list[Labelled]:
    """Pool that split of the sets, and refuse one that a linear classifier can't use."""
    rows = [row for data in sets for row in getattr(data.load(), split)]
    name = f"{joint_label(sets)} ({split})"
    if not rows:
        raise InputError(f"{name} has no rows.")
    if any(row.label is None for row in rows):
        raise InputError(f"{name} needs a label on every row.")
    if split == "train" and len({row.label for row in rows}) < 2:
        raise InputError(f"{name} needs two different labels.")
    return rows


class LinearRun(Run):
    """Fits a linear classifier in some languages, and tests it on each of `tests`.

    Its settings and arrays are those of a `TransferRun`. Its times are the process's CPU seconds.
    """

    study: ClassVar[str] = "crosslingual"

    model: Model
    train: tuple[Data, ...] = Field(min_length=1)
    """Pooled for training. Their dev splits choose the regularisation, so no other language has a say."""
    tests: dict[str, Data]

    def identity(self) -> Identity:
        return Identity(self.model.label, "linear", joint_label(self.train))

    @property
    def trains(self) -> bool:
        return False  # the fit is convex, so it has no seed

    def execute(self, work: Work) -> Result:
        rows = {split: labelled_texts(split, *self.train) for split in ("train", "dev")}
        rows |= {f"test {code}": labelled_texts("test", data) for code, data in self.tests.items()}
        if any(row.text_pair for row in rows["train"]):
            raise InputError(f"{joint_label(self.train)} has pairs of texts, which need fine-tuning.")
        names = sorted({label for data in self.train for label in data.load().labels})
        classes = {label_key(name): index for index, name in enumerate(names)}

        encoder = SentenceEncoder.pretrained(self.model, MAX_LENGTH)
        vectors, labels, seconds, cut = {}, {}, {}, {}
        for part, its_rows in rows.items():
            texts, started = [row.text for row in its_rows], time.process_time()
            vectors[part] = sentence_vectors(encoder, texts, token_limit=BATCH_TOKENS)
            seconds[part] = time.process_time() - started
            cut[part.strip()] = encoder.count_truncated(texts)
            # A label that training lacks gets a number that is never predicted.
            labels[part] = np.array([classes.get(label_key(row.label), len(names)) for row in its_rows])

        started = time.process_time()
        fits = [fit_linear(vectors["train"], labels["train"], c) for c in C_VALUES]
        dev_accuracy = [fit.score(vectors["dev"], labels["dev"]) for fit in fits]
        best = int(np.argmax(dev_accuracy))  # the most regularised of equally good ones
        result = Result(info={"C": C_VALUES[best], "dev_accuracy": dev_accuracy, "cut": cut})
        result.info |= {
            "train_seconds": seconds["train"] + seconds["dev"] + time.process_time() - started,
            "rows_per_second": sum(map(len, rows.values())) / max(sum(seconds.values()), 1e-3),
            "parameters": sum(parameter.numel() for parameter in encoder.parameters()),
            "commonest": np.bincount(labels["train"]).argmax(),
        }
        for code, data in self.tests.items():
            gold, answers = labels[f"test {code}"], fits[best].predict(vectors[f"test {code}"])
            result.arrays |= {f"answers_{code}": answers, f"labels_{code}": gold}
            scores = {"accuracy": (answers == gold).mean(), "macro_f1": macro_f1(gold, answers)}
            result.scores += [Score(data.name, "test", *score, code) for score in scores.items()]
        return result
