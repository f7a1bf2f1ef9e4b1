"""What fine-tuning notes on the way: scores at each checkpoint, and where a step's time goes."""

import time
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from plmlab.exposure.decoding import Encoded
from plmlab.exposure.sampling import ScheduledSampling, Tossed
from plmlab.exposure.scores import METRICS
from plmlab.exposure.translator import Corpus, Translator
from plmlab.files import replacing
from plmlab.models.seq2seq import Batch
from plmlab.training.method import Step
from plmlab.training.run import Work


class TimedSampling(ScheduledSampling):
    """Times the choice of inputs within each step. Unlike two runs' times, these share the machine's load."""

    steps_done = 0
    stepping = choosing = 0.0

    def groups(self, rows: list[int], step: Step) -> list[Tossed]:
        self.stepping -= self._now()
        return super().groups(rows, step)

    def decoder_inputs(self, encoded: Encoded, batch: Batch, groups: Sequence[Tossed]) -> Tensor:
        if not any(group.replaced.any() for group in groups):
            return super().decoder_inputs(encoded, batch, groups)
        started = self._now()
        inputs = super().decoder_inputs(encoded, batch, groups)
        self.choosing += self._now() - started
        return inputs

    def after_step(self, step: Step) -> None:
        self.stepping += self._now()
        self.steps_done = step.index + 1

    def take_seconds(self) -> np.ndarray:
        """Spent in steps, and of those in choosing inputs, since the last call."""
        seconds = np.array([self.stepping, self.choosing])
        self.stepping = self.choosing = 0.0
        return seconds

    def _now(self) -> float:
        if self.model.device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()


class Watcher:
    """Each checkpoint's notes also go beside the loop's own file, so that they survive a kill."""

    def __init__(
        self, method: TimedSampling, translator: Translator, corpora: dict[str, Corpus], work: Work
    ) -> None:
        self.method, self.translator, self.corpora, self.work = method, translator, corpora, work
        self.notes: dict[int, dict[str, np.ndarray]] = {}

    def score(self) -> dict[str, float]:
        step = self.method.steps_done
        counts = {part: self.translator.score(corpus)[0] for part, corpus in self.corpora.items()}
        self.notes[step] = counts | {"seconds": self.method.take_seconds()}
        if self.work.is_main:
            with replacing(self.work.scratch / f"watched-{step}.npz") as path:
                np.savez(path, allow_pickle=False, **self.notes[step])
        return {f"{part}_{name}": METRICS[name](counts[part]) for part in counts for name in METRICS}

    def arrays(self, steps: list[int]) -> dict[str, np.ndarray]:
        """(sentences, checkpoints, columns) for each part. In Fortran order, which compresses better."""
        notes = [self._notes_of(step) for step in steps]
        return {part: np.asfortranarray(np.stack([own[part] for own in notes], 1)) for part in self.corpora}

    def relative_cost(self, steps: list[int]) -> float:
        """The steps' time over what is left without choosing inputs, which is teacher forcing's work."""
        stepping, choosing = np.sum([self._notes_of(step)["seconds"] for step in steps], 0)
        return float(stepping / (stepping - choosing))

    def _notes_of(self, step: int) -> dict[str, np.ndarray]:
        if step not in self.notes:
            with np.load(self.work.scratch / f"watched-{step}.npz") as stored:
                self.notes[step] = dict(stored)
        return self.notes[step]
