"""One encoder, pre-trained a little further by one recipe, and then scored."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, get_args

import numpy as np
import torch
import transformers
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from plmlab.crosslingual.corpus import Bitext, meanings_of, sample_rows
from plmlab.crosslingual.mixture import Mixture, Name, make_objectives
from plmlab.crosslingual.network import Network
from plmlab.crosslingual.objectives.contrast import Contrast
from plmlab.crosslingual.retrieval import MAX_LENGTH, layer_vectors, score_retrieval
from plmlab.crosslingual.views import Pair, Vocabulary
from plmlab.data import Data, Parallel
from plmlab.data.splitting import limited
from plmlab.errors import InputError, check_known
from plmlab.models import fast
from plmlab.models.inputs import tokenize
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.checkpoint import History
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work

SENTENCE_LENGTH = 64
STOPS = tuple(".!?。！？؟")
PROBE_C = 0.05
ALPHA = 0.3


def trimmed(tokenizer: Any, pairs: Sequence[Parallel]) -> tuple[list[Pair], Vocabulary, np.ndarray]:
    """The pairs in a vocabulary of their own tokens alone, and the tokenizer's id for each of those."""
    texts = [text for pair in pairs for text in (pair.source, pair.target)]
    sequences = tokenize(tokenizer, texts, max_length=SENTENCE_LENGTH)
    special = sorted(set(tokenizer.all_special_ids))
    kept = special + sorted({token for sequence in sequences for token in sequence.ids} - set(special))
    place = np.zeros(max(kept) + 1, dtype=np.int64)
    place[kept] = np.arange(len(kept))
    stops = [i for i, token in enumerate(tokenizer.convert_ids_to_tokens(kept)) if token.endswith(STOPS)]
    ids = [place[list(sequence.ids)] for sequence in sequences]
    return (
        [Pair(*row) for row in zip(ids[0::2], ids[1::2], meanings_of(pairs).tolist(), strict=True)],
        Vocabulary(len(kept), int(place[tokenizer.mask_token_id]), len(special), tuple(stops)),
        np.array(kept),
    )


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
    contrast: Contrast = Contrast()
    """For ranking and XLCO."""
    intents: dict[str, Data] = Field(default_factory=dict)
    """By language. A linear probe is fitted on `en` and tested on all."""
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
        }
        variant = ",".join(f"{name}={value}" for name, (value, usual) in changes.items() if value != usual)
        corpus = "+".join(sorted({data.name for data in self.bitext.corpus.values()}))
        return Identity(self.model.label, "+".join(terms) or "step0", corpus if terms else "", variant)

    @property
    def trains(self) -> bool:
        return bool(self.objectives) or not self.pretrained

    def execute(self, work: Work) -> Result:
        self._check()
        model, tokenizer, pairs = self._load(), self.model.tokenizer(), self.bitext.load()
        corpus = {
            key: limited(rows, self.pairs) for key, rows in pairs.train.items() if key not in self.left_out
        }
        history, drawn = self._train(model, tokenizer, corpus, work) if self.objectives else (History(), {})

        encoder = SentenceEncoder(model.base_model, tokenizer, self.model, MAX_LENGTH)
        encoder.settings["similarity_fn_name"] = "dot"  # the probe reads vectors that are not normalised
        result = score_retrieval(encoder, self.bitext, pairs, left_out=self.left_out, precision="auto")
        result.curve = history.curve
        result.info |= {"train_seconds": history.step_seconds, **drawn}

        def vectors(texts: Sequence[str]) -> np.ndarray:
            return layer_vectors(encoder, texts, "auto")[result.info["layer"]]

        if self.intents:
            self._probe(vectors, result)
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
        if self.intents and "en" not in self.intents:
            raise InputError("`intents` needs the language en, which the probe is fitted on.")
        if self.recipe.batch_size < 2 * len(self.objectives):
            raise InputError(
                f"A batch of {self.recipe.batch_size} pairs is too small for {self.identity().method}: "
                "each objective needs two."
            )

    def _load(self) -> Any:
        config = self.model.config()
        if config.model_type not in fast.COVERED:
            raise InputError(
                f"Model {self.model.name!r} is a {config.model_type} model, but continued pre-training "
                f"needs one of: {', '.join(fast.COVERED)}."
            )
        depth = {"num_hidden_layers": min(self.layers or config.num_hidden_layers, config.num_hidden_layers)}
        if self.pretrained:
            return self.model.load(transformers.AutoModelForMaskedLM, **depth)
        return transformers.AutoModelForMaskedLM.from_config(self.model.config(**depth), dtype=torch.float32)

    def _train(
        self, model: Any, tokenizer: Any, corpus: Mapping[str, list[Parallel]], work: Work
    ) -> tuple[History, dict[str, Any]]:
        """Trains `model` in place."""
        sizes = list(map(len, corpus.values()))
        steps = self.recipe.total_steps(sum(sizes))
        rows = sample_rows(sizes, self.alpha, steps * self.recipe.batch_size, self.seed)
        drawn = [pool[row] for pool, chosen in zip(corpus.values(), rows, strict=True) for row in chosen]
        distinct = {pair: place for place, pair in enumerate(dict.fromkeys(drawn))}
        pairs, vocabulary, kept = trimmed(tokenizer, list(distinct))

        words = model.get_input_embeddings()
        network = Network(model, kept)
        objectives = make_objectives(self.objectives, network, vocabulary, self.contrast)
        method = Mixture(network, objectives, [pairs[distinct[pair]] for pair in drawn], vocabulary)
        history = train(method, len(drawn), self.recipe.replace(steps=steps), work)

        # Back into the whole vocabulary: the tests have words that the corpus lacks.
        with torch.no_grad():
            words.weight[kept] = network.words.weight.cpu()
            model.get_output_embeddings().bias[kept] = network.word_bias.cpu()
        model.set_input_embeddings(words)
        counts = {language: len(chosen) for language, chosen in zip(corpus, rows, strict=True)}
        return history, {"drawn": counts, "distinct_pairs": len(pairs), "vocabulary": vocabulary.size}

    def _probe(self, vectors: Callable[[list[str]], np.ndarray], result: Result) -> None:
        """The encoder is frozen, so the score shows what pre-training did and holds no fine-tuning noise."""
        source = self.intents["en"]
        rows = source.load().train
        labels = [row.label for row in rows]
        if None in labels or len(set(labels)) < 2:
            raise InputError(f"{source.label} (train) needs a label on every row, and two different ones.")
        probe = make_pipeline(StandardScaler(), LogisticRegression(C=PROBE_C, max_iter=500, tol=1e-3))
        probe.fit(vectors([row.text for row in rows]), labels)
        for language, data in self.intents.items():
            if not (tested := data.load().test):
                raise InputError(f"{data.label} (test) has no rows.")
            answers = probe.predict(vectors([row.text for row in tested]))
            hits = answers == np.array([row.label for row in tested])
            result.arrays[f"intents_{language}"] = hits
            result.scores.append(Score(data.name, "test", "accuracy", hits.mean(), language, "probe"))
