"""One encoder, pre-trained a little further by one recipe, and then scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, get_args

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from plmlab.crosslingual.contrast import Contrast
from plmlab.crosslingual.corpus import SENTENCE_LENGTH, Bitext, meanings_of, sample_rows, tokenize_pairs
from plmlab.crosslingual.mixture import WITH_NEW_MODULE, Mixture, Name, make_objectives
from plmlab.crosslingual.network import Network, masked_word_model
from plmlab.crosslingual.retrieval import MAX_LENGTH, layer_vectors, score_retrieval
from plmlab.crosslingual.transfer import macro_f1
from plmlab.crosslingual.views import Layout, Pair, Vocabulary
from plmlab.crosslingual.warm_up import warm_up
from plmlab.data import Data, Parallel
from plmlab.data.splitting import limited
from plmlab.errors import InputError, check_known
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.checkpoint import History
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work

STOPS = tuple(".!?。！？؟")
PROBE_C = 0.05
ALPHA = 0.3


def trimmed(
    tokenizer: Any, pairs: Sequence[Parallel], length: int = SENTENCE_LENGTH, layout: Layout = "continued"
) -> tuple[list[Pair], Vocabulary, np.ndarray, int]:
    """The pairs in a vocabulary of their own tokens, the tokenizer's id for each, and the sentences cut."""
    sentences, cut = tokenize_pairs(tokenizer, pairs, length)
    special = sorted(set(tokenizer.all_special_ids))
    kept = special + sorted(set(np.concatenate(sentences).tolist()) - set(special))
    place = np.zeros(max(kept) + 1, dtype=np.int64)
    place[kept] = np.arange(len(kept))
    stops = [i for i, token in enumerate(tokenizer.convert_ids_to_tokens(kept)) if token.endswith(STOPS)]
    rows = zip(sentences[0::2], sentences[1::2], meanings_of(pairs).tolist(), strict=True)
    return (
        [Pair(place[source], place[target], meaning, layout) for source, target, meaning in rows],
        Vocabulary(len(kept), int(place[tokenizer.mask_token_id]), len(special), tuple(stops)),
        np.array(kept),
        cut,
    )


def mismatched(pairs: Sequence[Parallel]) -> list[Parallel]:
    """The same sentences, each source with the next pair's target."""
    following = [*pairs[1:], *pairs[:1]]
    return [replace(pair, target=other.target) for pair, other in zip(pairs, following, strict=True)]


class ContinuationRun(Run):
    study: ClassVar[str] = "crosslingual"

    model: Model
    bitext: Bitext
    objectives: dict[Name, PositiveFloat] = Field(default_factory=dict)
    """Each one's weight. With none, the encoder is scored at step 0."""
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
    layout: Layout = "continued"
    """For TLM, TRTD, CAMLM and BTMLM."""
    warm_up: NonNegativeInt = 100
    """The steps in a round of training a new module alone. 0 lets it loose on the encoder at once."""
    sentence_length: int = Field(default=SENTENCE_LENGTH, ge=4)
    """The most tokens of a training sentence. It never gets more than half of the model's positions."""
    contrast: Contrast = Contrast()
    """For ranking and XLCO."""
    intents: dict[str, Data] = Field(default_factory=dict)
    """By language. A linear probe is fitted on the blank one, or else `en`, and tested on all."""
    examples: tuple[tuple[str, ...], ...] = ()
    """The same sentences in each language, to be placed in a plane."""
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
        history, drawn = self._train(model, tokenizer, corpus, work) if self.objectives else (History(), {})

        encoder = SentenceEncoder(model.base_model, tokenizer, self.model, MAX_LENGTH)
        encoder.settings["similarity_fn_name"] = "dot"  # the probe reads vectors that are not normalised
        result = score_retrieval(encoder, self.bitext, pairs, left_out=self.left_out, precision="auto")
        result.curve = history.curve
        result.info["cut"] |= drawn.pop("cut", {})
        result.info |= {"train_seconds": history.step_seconds, **drawn}

        def vectors(texts: Sequence[str]) -> np.ndarray:
            return layer_vectors(encoder, texts, "auto")[result.info["layer"]]

        if self.intents:
            self._probe(vectors, encoder, result)
        if self.examples:
            points = normalize(vectors([text for texts in self.examples for text in texts]))
            plane = PCA(2, svd_solver="full").fit_transform(points)
            result.arrays["plane"] = plane.reshape(len(self.examples), -1, 2)
        if self.export:
            work.keep(lambda folder: [part.save_pretrained(folder) for part in (model, tokenizer)])
        return result

    def _check(self) -> None:
        check_known("language", self.left_out, self.bitext.corpus)
        if set(self.left_out) == set(self.bitext.corpus):
            raise InputError("Every language is left out, so there is nothing to train on.")
        if self.intents and not self.intents.keys() & {"", "en"}:
            raise InputError("`intents` needs the language en, which the probe is fitted on.")
        if self.recipe.batch_size < 2 * len(self.objectives):
            raise InputError(
                f"A batch of {self.recipe.batch_size} pairs is too small for {self.identity().method}: "
                "each objective needs two."
            )

    def _train(
        self, model: Any, tokenizer: Any, corpus: Mapping[str, list[Parallel]], work: Work
    ) -> tuple[History, dict[str, Any]]:
        """Trains `model` in place."""
        sizes = list(map(len, corpus.values()))
        steps = self.recipe.total_steps(sum(sizes))
        rows = sample_rows(sizes, self.alpha, steps * self.recipe.batch_size, self.seed)
        drawn = {
            code: [corpus[code][row] for row in chosen] for code, chosen in zip(corpus, rows, strict=True)
        }
        drawn = {code: mismatched(some) if self.shuffled else some for code, some in drawn.items()}
        distinct = list(dict.fromkeys(pair for some in drawn.values() for pair in some))
        pairs, vocabulary, kept, cut = trimmed(tokenizer, distinct, self.sentence_length, self.layout)
        encoded = dict(zip(distinct, pairs, strict=True))
        info = {"distinct_pairs": len(pairs), "vocabulary": vocabulary.size, "cut": {"training pairs": cut}}

        words = model.get_input_embeddings()
        network = Network(model, kept)
        objectives = make_objectives(self.objectives, network, vocabulary, self.contrast)
        method = Mixture(
            network, objectives, [encoded[p] for some in drawn.values() for p in some], vocabulary
        )
        if self.warm_up and self.objectives.keys() & WITH_NEW_MODULE:
            once_each = {code: [encoded[p] for p in dict.fromkeys(some)] for code, some in drawn.items()}
            info["warm_up"] = warm_up(method, once_each, self.recipe.replace(steps=self.warm_up), work)
        history = train(method, len(method.pairs), self.recipe.replace(steps=steps), work)

        # Back into the whole vocabulary: the tests have words that the corpus lacks.
        with torch.no_grad():
            words.weight[kept] = network.words.weight.cpu()
            model.get_output_embeddings().bias[kept] = network.word_bias.cpu()
        model.set_input_embeddings(words)
        return history, info | {"drawn": {code: len(some) for code, some in drawn.items()}}

    def _probe(
        self, vectors: Callable[[list[str]], np.ndarray], encoder: SentenceEncoder, result: Result
    ) -> None:
        """The encoder is frozen, so the score shows what pre-training did and holds no fine-tuning noise."""
        source = self.intents.get("") or self.intents["en"]
        rows = source.load().train
        texts, labels = [row.text for row in rows], [row.label for row in rows]
        if None in labels or len(set(labels)) < 2:
            raise InputError(f"{source.label} (train) needs a label on every row, and two different ones.")
        probe = make_pipeline(StandardScaler(), LogisticRegression(C=PROBE_C, max_iter=500, tol=1e-3))
        probe.fit(vectors(texts), labels)
        result.info["cut"]["training intents"] = encoder.count_cut(texts)
        for language, data in self.intents.items():
            if not (rows := data.load().test):
                raise InputError(f"{data.label} (test) has no rows.")
            texts, gold = [row.text for row in rows], np.array([row.label for row in rows])
            answers = probe.predict(vectors(texts))
            result.arrays[f"intents_{language}"] = answers == gold
            result.info["cut"][f"test intents {language}".strip()] = encoder.count_cut(texts)
            scores = {"accuracy": (answers == gold).mean(), "macro_f1": macro_f1(gold, answers)}
            result.scores += [Score(data.name, "test", *score, language, "probe") for score in scores.items()]
