"""A pre-trained encoder or decoder with one linear head, for multiple choice and for labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from plmlab.metrics.temperature import ABSENT
from plmlab.models import fast, frozen
from plmlab.models.adapters import linear_layers, merge_adapters
from plmlab.models.inputs import Format, Item, Tokens, encode, on_device, pad
from plmlab.models.kinds import is_decoder

if TYPE_CHECKING:
    from plmlab.models.source import Model


def usual_dropout(encoder: Any) -> float:
    if is_decoder(encoder.config):  # transformers puts none before a decoder's head
        return 0.0
    return getattr(encoder.config, "hidden_dropout_prob", 0.1)


def layers_of(encoder: nn.Module) -> nn.ModuleList:
    """Return the transformer layers, from the bottom up."""
    return next(part for part in encoder.modules() if isinstance(part, nn.ModuleList))


def sequences_of(items: Sequence[Item]) -> list[Tokens]:
    return [sequence for item in items for sequence in item.sequences]


class Classifier(nn.Module):
    """The head reads an encoder's first token, or a decoder's last. Either model is called `encoder`."""

    def __init__(self, encoder: Any, tokenizer: Any, form: Format, *, fast_path: bool = True) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.form = encoder, tokenizer, form
        self.is_decoder = is_decoder(encoder.config)
        # transformers' own head for a decoder has no bias, and a saved model must load there.
        self.head = nn.Linear(encoder.config.hidden_size, form.outputs, bias=not self.is_decoder)
        if self.is_decoder:  # its states are long vectors, so the usual head would start out overconfident
            nn.init.normal_(self.head.weight, std=1e-3)
        # CET's authors put no dropout before a multiple-choice head.
        self.dropout = nn.Dropout(usual_dropout(encoder) if form.kind == "label" else 0)
        self.fast_path = fast_path and fast.covers(encoder)
        self._anatomy, self._cached_depth = fast.anatomy(encoder), 0
        self._linear_layers, self._weight_names = linear_layers(encoder), set(encoder.state_dict())

    @classmethod
    def pretrained(cls, model: "Model", form: Format) -> "Classifier":
        return cls(model.load(), model.tokenizer(), form, fast_path=model.fast)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    @property
    def layers(self) -> nn.ModuleList:
        return layers_of(self.encoder)

    @property
    def is_stock(self) -> bool:
        """Whether the model still has just the weights of its architecture, and so can be saved."""
        return set(self.encoder.state_dict()) == self._weight_names

    @property
    def takes_fast_path(self) -> bool:
        return self.fast_path and fast.anatomy(self.encoder) == self._anatomy

    @contextmanager
    def caching_lower_layers(self, depth: int) -> Iterator[None]:
        """Within this, the first `depth` layers must not change. A CPU then runs them once for each input."""
        if depth and self.takes_fast_path and self.device.type == "cpu":
            self._cached_depth = min(depth, len(self.layers) - 1)
            frozen.CACHE.start(nn.ModuleList([self.encoder.embeddings, *self.layers[: self._cached_depth]]))
        try:
            yield
        finally:
            self._cached_depth = 0

    def merge_adapters(self) -> None:
        """Fold whatever linear adapters a method added into the weights. The logits stay the same."""
        self.encoder = merge_adapters(self.encoder, self._linear_layers)

    def encode(self, examples: Sequence[Any]) -> list[Item]:
        return encode(self.tokenizer, examples, self.form)

    def labels(self, items: Sequence[Item]) -> Tensor:
        return on_device([item.label for item in items], self.device)

    def forward(self, items: Sequence[Item], token_limit: int | None = None) -> Tensor:
        return self.logits(self.pooled(sequences_of(items), token_limit), items)

    def logits(self, pooled: Tensor, items: Sequence[Item]) -> Tensor:
        """Return (items, most classes) logits in float32, from the pooled output of the items' sequences."""
        with torch.autocast(pooled.device.type, enabled=False):  # bf16 logits would tie, and blur confidence
            scores = self.head(self.dropout(pooled.float()))
        classes = np.array([item.classes for item in items])[:, None]
        columns = np.arange(classes.max())
        absent = columns >= classes
        if self.form.kind == "each_option":
            rows = classes.cumsum()[:, None] - classes + columns * ~absent
            scores = scores[:, 0][on_device(rows, self.device)]
        return scores[:, : len(columns)].masked_fill(on_device(absent, self.device), ABSENT)

    def pooled(self, sequences: Sequence[Tokens], token_limit: int | None = None) -> Tensor:
        """Return the (sequences, hidden) pooled outputs. A repeated sequence is encoded once.

        Past `token_limit` the sequences go through in chunks, whose activations are recomputed in the
        backward pass instead of kept. Memory is then bounded however large a group is.
        """
        unique = sorted(dict.fromkeys(sequences), key=lambda sequence: -len(sequence.ids))
        if token_limit is None or sum(len(sequence.ids) for sequence in unique) <= token_limit:
            pooled = self._pool(unique)
        else:
            size = max(1, token_limit // len(unique[0].ids))
            chunks = [unique[start : start + size] for start in range(0, len(unique), size)]
            pooled = torch.cat([self._pool_checkpointed(chunk) for chunk in chunks])
        row = {sequence: index for index, sequence in enumerate(unique)}
        return pooled.index_select(0, on_device([row[sequence] for sequence in sequences], self.device))

    def embedded(self, sequences: Sequence[Tokens]) -> dict[str, Tensor]:
        """Return padded inputs for `stock_pooled`, with word embeddings (`inputs_embeds`) to change."""
        batch = pad(sequences, self.tokenizer.pad_token_id, self.device)
        batch["inputs_embeds"] = self.encoder.get_input_embeddings()(batch.pop("input_ids"))
        return batch

    def stock_pooled(self, batch: dict[str, Tensor]) -> Tensor:
        if self.is_decoder:
            states = self.encoder(**batch, use_cache=False).last_hidden_state
            last = batch["attention_mask"].sum(1) - 1  # padding is on the right
            return states[torch.arange(len(states), device=states.device), last]
        output = self.encoder(**batch)
        pooled = getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled

    def lower_states(self, sequences: Sequence[Tokens], depth: int) -> list[Tensor]:
        """Return each sequence's (tokens, hidden) states after `depth` layers. It needs the fast path."""
        source = frozen.CACHE if depth == self._usable_cached_depth() else fast
        return source.lower_states(self.encoder, sequences, depth)

    def fast_pooled(self, inputs: Sequence[Any], depth: int) -> Tensor:
        """Return the pooled outputs of sequences or, with a `depth`, of their `lower_states`."""
        states = fast.first_token_states(self.encoder, inputs, depth)
        pooler = getattr(self.encoder, "pooler", None)
        return states if pooler is None else pooler(states[:, None])

    def _pool_checkpointed(self, sequences: Sequence[Tokens]) -> Tensor:
        seed = int(torch.randint(2**62, ()))

        def pool() -> Tensor:
            # Both passes must draw the same dropout masks, and `checkpoint` restores no random state on MPS.
            torch.manual_seed(seed)
            return self._pool(sequences)

        return checkpoint(pool, use_reentrant=False, preserve_rng_state=False)

    def _pool(self, sequences: Sequence[Tokens]) -> Tensor:
        if not self.takes_fast_path:
            return self.stock_pooled(pad(sequences, self.tokenizer.pad_token_id, self.device))
        depth = self._usable_cached_depth()
        return self.fast_pooled(self.lower_states(sequences, depth) if depth else sequences, depth)

    def _usable_cached_depth(self) -> int:
        """Dropout in the frozen layers, or a hook on the word embeddings, makes every pass differ."""
        if not self._cached_depth or self.device.type != "cpu" or self.layers[0].training:
            return 0
        words = self.encoder.get_input_embeddings()
        return 0 if words._forward_hooks or words._forward_pre_hooks else self._cached_depth
