"""Sentence vectors, as a model's sentence-transformers files declare them; else the mean of its tokens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_utils import load_state_dict

from plmlab.errors import InputError
from plmlab.models.hub import WEIGHTS, modules_of, read_json
from plmlab.models.inputs import Tokens, pad, tokenize_telling_cuts
from plmlab.models.source import Model

Role = Literal["query", "document"] | None
PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"], None: []}
# Older files have a flag for each mode. Several modes are joined in this order.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid)}


def mean_pool(states: Tensor, attention_mask: Tensor) -> Tensor:
    """(sequences, length, hidden) to (sequences, hidden) in float32, leaving out padding."""
    weights = attention_mask[..., None].to(torch.float32)
    return (states * weights).sum(1) / weights.sum(1)


def pool(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    """Like `mean_pool`, for any mode of POOLING_FLAGS."""
    places = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    if mode in ("cls", "lasttoken"):
        chosen = (mask if mode == "cls" else places).argmax(1)
        return states.take_along_dim(chosen[:, None, None], 1)[:, 0].float()
    if mode == "max":
        return states.float().masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    mean = mean_pool(states, places if mode == "weightedmean" else mask)
    return mean * mask.sum(1, keepdim=True).sqrt() if mode == "mean_sqrt_len_tokens" else mean


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=-1)


class SentenceEncoder(nn.Module):
    """`encoder` and `tokenizer` are loaded already, and `model` is where they came from.

    `max_length` is for a model that declares nothing.
    """

    def __init__(self, encoder: Any, tokenizer: Any, model: Model, max_length: int = 256) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.max_length = encoder, tokenizer, max_length
        self.modes, self.projection = ["mean"], nn.Sequential()
        self.lower_case, self.pools_prompt = False, True
        self.settings: dict[str, Any] = {}
        if folder := model.sentence_folder():
            try:
                self._follow(folder)
            except NotImplementedError as what:
                raise InputError(
                    f"Sentence encoder {model.name!r} declares {what}, which plmlab can't follow. "
                    "Choose another, such as sentence-transformers/all-MiniLM-L6-v2."
                ) from None
            except (KeyError, OSError, RuntimeError, SafetensorError) as error:
                raise InputError(f"Sentence encoder {model.name!r} is damaged: {error}") from error

    @classmethod
    def pretrained(cls, model: Model, max_length: int = 256) -> "SentenceEncoder":
        return cls(model.load(), model.tokenizer(), model, max_length)

    def prompt(self, role: Role) -> str:
        prompts = self.settings.get("prompts") or {}
        names = [name for name in PROMPT_NAMES[role] if name in prompts]
        names = names or [self.settings.get("default_prompt_name", "")]
        return next(filter(None, map(prompts.get, names)), "")

    def tokenize(self, texts: Sequence[str], role: Role = None) -> list[Tokens]:
        return [tokens for tokens, _ in self._tokenize_telling_cuts(texts, role)]

    def count_cut(self, texts: Sequence[str], role: Role = None) -> int:
        """How many of the texts are too long, and so lose their end."""
        return sum(cut for _, cut in self._tokenize_telling_cuts(texts, role))

    def _tokenize_telling_cuts(self, texts: Sequence[str], role: Role) -> list[tuple[Tokens, bool]]:
        prompted = [self.prompt(role) + text for text in texts]
        cased = [text.lower() for text in prompted] if self.lower_case else prompted
        return tokenize_telling_cuts(self.tokenizer, cased, self.max_length)

    def forward(self, sequences: Sequence[Tokens], role: Role = None, *, by_layer: bool = False) -> Tensor:
        """(sequences, size), or (sequences, 1 + layers, size). Of length 1, unless it declares `dot`."""
        batch = pad(sequences, self.tokenizer.pad_token_id, self.encoder.device)
        output, mask = self.encoder(**batch, output_hidden_states=by_layer), batch["attention_mask"].clone()
        if self.prompt(role) and not self.pools_prompt:
            mask[:, : len(self.tokenize([""], role)[0].ids) - 1] = 0  # less the closing special token

        def vectors_of(states: Tensor) -> Tensor:
            pooled = torch.cat([pool(mode, states, mask) for mode in self.modes], 1)
            vectors = self.projection(pooled).float()[:, : self.settings.get("truncate_dim")]
            return vectors if self.settings.get("similarity_fn_name") == "dot" else F.normalize(vectors)

        if by_layer:
            return torch.stack([vectors_of(states) for states in output.hidden_states], 1)
        return vectors_of(output.last_hidden_state)

    def _follow(self, folder: Path) -> None:
        modules = modules_of(folder)
        kinds = [kind for kind, _ in modules]
        if modules[0][1] or kinds[:2] != ["Transformer", "Pooling"] or {*kinds[2:]} - {"Dense", "Normalize"}:
            raise NotImplementedError(f"the modules {', '.join(kinds)}")
        self.settings = read_json(folder / "config_sentence_transformers.json")
        similarity = self.settings.get("similarity_fn_name") or "cosine"
        # Among unit vectors, the Euclidean distance ranks as the cosine does.
        if similarity not in ("cosine", "dot") and (similarity, kinds[-1]) != ("euclidean", "Normalize"):
            raise NotImplementedError(f"the similarity {similarity}")

        inputs = read_json(folder / "sentence_bert_config.json")
        for name in ("processing_kwargs", "query_length", "document_length", "query_expansion"):
            if inputs.get(name):
                raise NotImplementedError(name)
        self.max_length = inputs.get("max_seq_length") or self.encoder.config.max_position_embeddings
        self.lower_case = inputs.get("do_lower_case", False)

        if not (pooling := read_json(folder / modules[1][1] / "config.json")):
            raise FileNotFoundError(f"there is no {modules[1][1]}/config.json")
        flagged = [mode for mode, flag in POOLING_FLAGS.items() if pooling.get(flag)]
        modes = pooling.get("pooling_mode") or flagged or "mean"
        self.modes = [modes] if isinstance(modes, str) else modes
        if {*self.modes} - POOLING_FLAGS.keys():
            raise NotImplementedError(f"the pooling {modes}")
        self.pools_prompt = pooling.get("include_prompt", True)
        for kind, path in modules[2:]:
            self.projection.append(load_dense(folder / path) if kind == "Dense" else Normalize())


def load_dense(folder: Path) -> nn.Module:
    config = read_json(folder / "config.json")
    activation = config.get("activation_function", "torch.nn.Tanh")
    kind = ACTIVATIONS.get(activation.rpartition(".")[2]) if activation.startswith("torch.") else None
    if kind is None:
        raise NotImplementedError(f"the activation {activation}")
    if config.get("use_residual"):
        raise NotImplementedError("a residual connection")
    weights = load_state_dict(str(max((folder / file for file in WEIGHTS), key=Path.is_file)))
    linear = nn.utils.skip_init(
        nn.Linear, config["in_features"], config["out_features"], config.get("bias", True)
    )
    linear.load_state_dict({name.removeprefix("linear."): value for name, value in weights.items()})
    return nn.Sequential(linear, kind())
