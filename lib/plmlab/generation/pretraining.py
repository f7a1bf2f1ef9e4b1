"""Pre-training the encoder by masked language modelling (MLM) and next-sentence prediction (NSP)."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plmlab.data import Data, Parallel
from plmlab.errors import InputError
from plmlab.generation.cleaning import sentences_of
from plmlab.generation.design import Design
from plmlab.generation.inputs import ids_of
from plmlab.generation.model import SegmentedT5
from plmlab.models.inputs import on_device, pad_rows
from plmlab.models.sentences import mean_pool
from plmlab.models.seq2seq import IGNORED, Ids, pad_sources
from plmlab.training.loop import train
from plmlab.training.method import Method, Step
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import map_batches

MASKED_SHARE = 0.15
MASK_TOKEN = "<extra_id_0>"
SCORED_PAIRS = 1000


class Break(NamedTuple):
    """The tokens on either side of a sentence's end."""

    document: int
    before: Ids
    after: Ids


class Masked(NamedTuple):
    ids: Ids
    labels: Ids
    """The hidden tokens, and IGNORED elsewhere."""
    follows: bool


def breaks_in(tokenizer: Any, texts: Sequence[str], side: int) -> list[Break]:
    """Every break between sentences, with up to `side` tokens each way. A lone sentence is halved."""
    breaks = []
    for document, text in enumerate(dict.fromkeys(texts)):
        sentences = ids_of(tokenizer, sentences_of(text))
        ids = tuple(chain(*sentences))
        ends = np.cumsum([len(sentence) for sentence in sentences[:-1]]).tolist() or [len(ids) // 2]
        breaks += [
            Break(document, ids[max(0, end - side) : end], ids[end : end + side])
            for end in ends
            if 0 < end < len(ids)
        ]
    return breaks


def masked_pair(first: Break, breaks: Sequence[Break], tokenizer: Any, rng: np.random.Generator) -> Masked:
    """BERT's recipe: half of the second parts are another document's, and 15% of the tokens are to be told.

    Of those, 80% are masked, 10% replaced by a random token and 10% left as they are.
    """
    follows, second = bool(rng.random() < 0.5), first
    while not follows and second.document == first.document:
        second = breaks[int(rng.integers(len(breaks)))]
    end = tokenizer.eos_token_id
    ids = np.array([*first.before, end, *second.after, end])
    words = np.flatnonzero(ids != end)
    chosen = rng.choice(words, max(1, round(MASKED_SHARE * len(words))), replace=False)
    labels = np.full_like(ids, IGNORED)
    labels[chosen] = ids[chosen]
    lot, mask = rng.random(len(chosen)), tokenizer.convert_tokens_to_ids(MASK_TOKEN)
    random = rng.integers(end + 1, len(tokenizer), len(chosen))  # an end token would cut the segment
    ids[chosen] = np.where(lot < 0.8, mask, np.where(lot < 0.9, random, ids[chosen]))
    return Masked(tuple(ids.tolist()), tuple(labels.tolist()), follows)


class Pretraining(Method[Masked]):
    """The two parts are separate segments, so only the cross-segment layer can compare them."""

    def __init__(self, model: SegmentedT5, tokenizer: Any, breaks: Sequence[Break], nsp: bool) -> None:
        super().__init__()
        self.model, self.tokenizer, self.breaks, self.nsp = model, tokenizer, breaks, nsp
        self.head = nn.Linear(model.config.d_model, 2)

    def groups(self, rows: list[int], step: Step) -> list[Masked]:
        return [masked_pair(self.breaks[row], self.breaks, self.tokenizer, step.rng) for row in rows]

    def tokens(self, group: Masked) -> int:
        return len(group.ids)

    def measure(self, pairs: Sequence[Masked]) -> Tensor:
        """(pairs, 4): the mean MLM loss, the NSP loss, and the accuracy of each."""
        batch, device = pad_sources(self.model, [pair.ids for pair in pairs]), self.model.device
        states = self.model.encoder(**batch).last_hidden_state
        labels = pad_rows([pair.labels for pair in pairs], IGNORED, device)
        hidden = labels != IGNORED
        scale = states.shape[-1] ** -0.5 if self.model.config.scale_decoder_outputs else 1
        words = self.model.lm_head(scale * states[hidden]).float()
        # From the second part alone: over both, what each takes from the other would cancel out.
        second = self.model.encoder.segments(batch["input_ids"], batch["attention_mask"].bool()) == 1
        order = self.head(mean_pool(states, second)).float()
        follows = on_device([int(pair.follows) for pair in pairs], device)

        def by_pair(values: Tensor) -> Tensor:
            return values.new_zeros(hidden.shape).index_put((hidden,), values).sum(1) / hidden.sum(1)

        columns = [
            by_pair(F.cross_entropy(words, labels[hidden], reduction="none")),
            F.cross_entropy(order, follows, reduction="none"),
            by_pair((words.argmax(1) == labels[hidden]).float()),
            (order.argmax(1) == follows).float(),
        ]
        return torch.stack(columns, dim=1)

    def loss(self, groups: Sequence[Masked], step: Step) -> tuple[Tensor, float]:
        mlm, nsp, _, _ = self.measure(groups).sum(0)
        return mlm + self.nsp * nsp, len(groups)


class PretrainingRun(Run):
    """On the sources of the training split. It sees no target."""

    study: ClassVar[str] = "generation"

    data: Data
    design: Design
    recipe: Recipe
    nsp: bool = True
    """Without it, the same pairs are read and masked, and only MLM's loss counts."""

    def identity(self) -> Identity:
        return Identity(self.design.label, "mlm_nsp" if self.nsp else "mlm", self.data.label)

    def execute(self, work: Work) -> Result:
        if self.design.reading != "cross_segment":
            raise InputError("Next-sentence prediction compares two segments, so it needs `cross_segment`.")
        model, tokenizer, splits = self.design.build(), self.design.model.tokenizer(), self.data.load()

        def breaks_of(rows: Sequence[Parallel]) -> list[Break]:
            return breaks_in(tokenizer, [row.source for row in rows], self.design.segment_length - 1)

        breaks, rng = breaks_of(splits.train), np.random.default_rng(0)
        if len({each.document for each in breaks}) < 2:
            raise InputError(f"Pre-training needs two different texts, and {self.data.label} has fewer.")
        unseen = breaks_of(splits.dev)
        # Wrong continuations come from unseen text too, or having been seen would give them away.
        others = unseen if len({each.document for each in unseen}) > 1 else [*unseen, *breaks]
        scored = rng.permutation(len(unseen))[:SCORED_PAIRS]
        dev = [masked_pair(unseen[i], others, tokenizer, rng) for i in scored]
        if not dev:
            raise InputError(f"{self.data.label} has no dev text of two tokens or more.")
        method = Pretraining(model, tokenizer, breaks, self.nsp)

        def dev_rows() -> np.ndarray:
            def measure(batch: list[Masked]) -> list[list[float]]:
                return method.measure(batch).tolist()

            rows = map_batches(method, measure, dev, method.tokens, precision=self.recipe.precision)
            return np.array(rows, dtype=np.float32)

        def dev_scores() -> dict[str, float]:
            names = "mlm_loss", "nsp_loss", "mlm_accuracy", "nsp_accuracy"
            return dict(zip(names, dev_rows().mean(0), strict=True))

        history = train(method, len(breaks), self.recipe, work, evaluate=dev_scores, evaluate_start=True)
        work.keep(model.save_pretrained)
        last, tasks = history.curve[-1], ["mlm", "nsp"] if self.nsp else ["mlm"]
        scores = [
            Score(self.data.name, "dev", "accuracy", last[f"{t}_accuracy"], "", f"task={t}") for t in tasks
        ]
        arrays = {"dev_nsp_right": dev_rows()[:, 3]} if self.nsp else {}
        info = {"parameters": model.num_parameters(), "pairs": len(breaks), "dev_pairs": len(dev)}
        return Result(scores, history.curve, arrays, info)
