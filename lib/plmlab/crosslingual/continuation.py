"""One encoder, pre-trained a little further by one recipe, and then scored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, get_args

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from plmlab.crosslingual.contrast import Contrast
from plmlab.crosslingual.corpus import SENTENCE_LENGTH, Bitext, ByLanguage, meanings_of, tokenize_pairs
from plmlab.crosslingual.linear import fit_linear, labelled_texts
from plmlab.crosslingual.metrics import macro_f1
from plmlab.crosslingual.mixture import WITH_NEW_MODULE, Mixture, Name, SameMasks, make_objectives
from plmlab.crosslingual.network import Network, masked_word_model
from plmlab.crosslingual.retrieval import MAX_LENGTH, layer_vectors, score_retrieval
from plmlab.crosslingual.sampling import sample_rows
from plmlab.crosslingual.views import Layout, Pair, Vocabulary
from plmlab.crosslingual.warm_up import warm_up
from plmlab.data import Data, Parallel
from plmlab.data.splitting import limited
from plmlab.errors import InputError, check_known
from plmlab.models.classifier import layers_of
from plmlab.models.sentences import SentenceEncoder, load_sentence_transformer
from plmlab.models.source import Model
from plmlab.training.checkpoint import History
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work

STOPS = tuple(".!?。！？؟")
PROBE_C = 0.05
ALPHA = 0.3


def trim_vocabulary(
    tokenizer: Any, pairs: Sequence[Parallel], length: int = SENTENCE_LENGTH, layout: Layout = "continued"
) -> tuple[list[Pair], Vocabulary, np.ndarray, int]:
    """Encode the pairs in a vocabulary of only their own tokens, which makes training far cheaper.

    Return the pairs, that vocabulary, the tokenizer's id for each of its tokens, and the number of
    sentences that were truncated.
    """
    sentences, truncated = tokenize_pairs(tokenizer, pairs, length)
    special = sorted(set(tokenizer.all_special_ids))
    kept = special + sorted(set(np.concatenate(sentences).tolist()) - set(special))
    new_id = np.zeros(max(kept) + 1, dtype=np.int64)
    new_id[kept] = np.arange(len(kept))

    stops = [i for i, token in enumerate(tokenizer.convert_ids_to_tokens(kept)) if token.endswith(STOPS)]
    vocabulary = Vocabulary(len(kept), int(new_id[tokenizer.mask_token_id]), len(special), tuple(stops))
    rows = zip(sentences[0::2], sentences[1::2], meanings_of(pairs).tolist(), strict=True)
    encoded = [Pair(new_id[source], new_id[target], meaning, layout) for source, target, meaning in rows]
    return encoded, vocabulary, np.array(kept), truncated


def mismatched(pairs: Sequence[Parallel]) -> list[Parallel]:
    """Pair each source with the next pair's target."""
    following = [*pairs[1:], *pairs[:1]]
    return [replace(pair, target=other.target) for pair, other in zip(pairs, following, strict=True)]


class ContinuationRun(Run):
    """Continues an encoder's pre-training with a weighted sum of objectives, and scores its alignment."""

    study: ClassVar[str] = "crosslingual"

    model: Model
    bitext: Bitext
    objectives: dict[Name, PositiveFloat] = Field(default_factory=dict)
    """Each one's weight. With none, the released encoder is scored as it is."""
    recipe: Recipe = Recipe()
    layers: PositiveInt | None = None
    """Keep only the first so many."""
    alpha: float = Field(default=ALPHA, ge=0, le=1)
    left_out: tuple[str, ...] = ()
    """Languages whose pairs are not trained on."""
    pairs: PositiveInt | None = None
    """The most pairs of each language to train on."""
    pretrained: bool = True
    """False starts from random weights."""
    shuffled: bool = False
    """A control: the same sentences, each paired with a wrong translation."""
    same_masks: bool = False
    """Give each sentence the same step and masks under MLM, TLM and shuffled TLM. It takes one of those."""
    layout: Layout = "continued"
    """For TLM, TRTD, CAMLM and BTMLM."""
    warm_up: NonNegativeInt = 100
    """The steps in a round of training a new module alone. With 0 the encoder trains from the start."""
    sentence_length: int = Field(default=SENTENCE_LENGTH, ge=4)
    """The most tokens of a training sentence. It never gets more than half of the model's positions."""
    contrast: Contrast = Contrast()
    """For ranking and XLCO."""
    intents: dict[str, Data] = Field(default_factory=dict)
    """By language. A linear probe is fitted on the blank one, or else `en`, and tested on all."""
    scored_layers: PositiveInt | None = None
    """Score only the first so many layers, to save time."""
    export: bool = False
    """Save the continued model as a transformers folder."""

    def identity(self) -> Identity:
        weights = {name: self.objectives[name] for name in get_args(Name) if name in self.objectives}
        terms = [name if weight == 1 else f"{weight:g}*{name}" for name, weight in weights.items()]
        changes = {
            "layers": (self.layers, None),
            "alpha": (self.alpha, ALPHA),
            "without": ("+".join(self.left_out), ""),
            "pairs": (self.pairs, None),
            "start": ("pretrained" if self.pretrained else "random", "pretrained"),
            "pairing": ("shuffled" if self.shuffled else "", ""),
            "masks": ("same" if self.same_masks else "", ""),
        }
        variant = ",".join(f"{name}={value}" for name, (value, usual) in changes.items() if value != usual)
        corpus = "+".join(sorted({data.name for data in self.bitext.corpus.values()}))
        return Identity(self.model.label, "+".join(terms) or "step0", corpus if terms else "", variant)

    @property
    def trains(self) -> bool:
        return bool(self.objectives) or not self.pretrained

    def execute(self, work: Work) -> Result:
        self._check()
        tokenizer, pairs = self.model.tokenizer(), self.bitext.load()
        model = masked_word_model(self.model, self.layers, pretrained=self.pretrained)
        corpus = {
            key: limited(rows, self.pairs) for key, rows in pairs.train.items() if key not in self.left_out
        }
        history, info = self._train(model, tokenizer, corpus, work) if self.objectives else (History(), {})
        if self.export:
            work.keep(lambda folder: [part.save_pretrained(folder) for part in (model, tokenizer)])
        if self.scored_layers:
            del layers_of(model.base_model)[self.scored_layers :]

        pipeline = load_sentence_transformer(self.model)
        encoder = SentenceEncoder(model.base_model, tokenizer, pipeline, MAX_LENGTH)
        encoder.normalize = False  # the probe reads vectors that are not normalised
        result = score_retrieval(encoder, self.bitext, pairs, left_out=self.left_out, precision="auto")
        result.curve = history.curve
        result.info["cut"] |= info.pop("cut", {})
        result.info |= {"train_seconds": history.step_seconds, **info}
        if self.intents:
            self._probe(encoder, result)
        return result

    def _check(self) -> None:
        """Refuse what can't work, before any training."""
        check_known("language", self.left_out, self.bitext.corpus)
        if set(self.left_out) == set(self.bitext.corpus):
            raise InputError("Every language is left out, so there is nothing to train on.")
        if self.same_masks and list(self.objectives) not in (["mlm"], ["tlm"]):
            raise InputError("`same_masks` takes one objective, mlm or tlm.")
        if self.intents:
            self._check_intents()
        if self.recipe.batch_size < 2 * len(self.objectives):
            raise InputError(
                f"A batch of {self.recipe.batch_size} pairs is too small for {self.identity().method}: "
                "each objective needs two."
            )

    def _check_intents(self) -> None:
        if not self.intents.keys() & {"", "en"}:
            raise InputError("`intents` needs the language en, which the probe is fitted on.")
        labelled_texts("train", self._probe_source)
        for data in self.intents.values():
            labelled_texts("test", data)

    @property
    def _probe_source(self) -> Data:
        return self.intents.get("") or self.intents["en"]

    def _draw(self, corpus: ByLanguage, count: int) -> ByLanguage:
        """Draw `count` pairs in all, with each language's share set by α."""
        sizes = [len(pairs) for pairs in corpus.values()]
        drawn = {}
        for language, rows in zip(corpus, sample_rows(sizes, self.alpha, count, self.seed), strict=True):
            pairs = [corpus[language][row] for row in rows]
            drawn[language] = mismatched(pairs) if self.shuffled and not self.same_masks else pairs
        return drawn

    def _train(
        self, model: Any, tokenizer: Any, corpus: ByLanguage, work: Work
    ) -> tuple[History, dict[str, Any]]:
        """Train `model` in place. Return the history, and facts for the record."""
        steps = self.recipe.total_steps(sum(map(len, corpus.values())))
        drawn = self._draw(corpus, steps * self.recipe.batch_size)
        in_order = [pair for pairs in drawn.values() for pair in pairs]
        distinct = list(dict.fromkeys(in_order))
        pairs, vocabulary, kept, cut = trim_vocabulary(tokenizer, distinct, self.sentence_length, self.layout)
        encoded = dict(zip(distinct, pairs, strict=True))
        info = {"distinct_pairs": len(pairs), "vocabulary": vocabulary.size, "cut": {"training pairs": cut}}

        full_embedding = model.get_input_embeddings()
        network = Network(model, kept)
        objectives = make_objectives(self.objectives, network, vocabulary, self.contrast)
        kind = partial(SameMasks, shuffled=self.shuffled) if self.same_masks else Mixture
        method = kind(network, objectives, [encoded[pair] for pair in in_order], vocabulary)
        if self.warm_up and self.objectives.keys() & WITH_NEW_MODULE:
            once_each = {code: [encoded[pair] for pair in dict.fromkeys(drawn[code])] for code in drawn}
            info["warm_up"] = warm_up(method, once_each, self.recipe.replace(steps=self.warm_up), work)
        history = train(method, len(method.pairs), self.recipe.replace(steps=steps), work)

        # Copy the trained words back into the full vocabulary: the tests have words that the corpus lacks.
        with torch.no_grad():
            full_embedding.weight[kept] = network.words.weight.cpu()
            model.get_output_embeddings().bias[kept] = network.word_bias.cpu()
        model.set_input_embeddings(full_embedding)
        return history, info | {"drawn": {code: len(drawn[code]) for code in drawn}}

    def _probe(self, encoder: SentenceEncoder, result: Result) -> None:
        """Fit a linear classifier on the frozen encoder, so that its score holds no fine-tuning noise."""

        def vectors(texts: Sequence[str]) -> np.ndarray:
            return layer_vectors(encoder, texts, "auto")[result.info["layer"]]

        rows = self._probe_source.load().train
        texts = [row.text for row in rows]
        probe = fit_linear(vectors(texts), [row.label for row in rows], PROBE_C)
        result.info["cut"]["training intents"] = encoder.count_truncated(texts)

        for language, data in self.intents.items():
            rows = data.load().test
            texts, labels = [row.text for row in rows], np.array([row.label for row in rows])
            answers = probe.predict(vectors(texts))
            result.arrays[f"intents_{language}"] = answers == labels
            result.info["cut"][f"test intents {language}".strip()] = encoder.count_truncated(texts)
            scores = {"accuracy": (answers == labels).mean(), "macro_f1": macro_f1(labels, answers)}
            for metric, value in scores.items():
                result.scores.append(Score(data.name, "test", metric, value, language, "probe"))
