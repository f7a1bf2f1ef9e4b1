"""Greedy, sampled and beam decoding with the key-value cache. Rows that have finished leave the batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from plmlab.exposure.mixing import GREEDY, Sampling, choose_tokens
from plmlab.models.inputs import on_device
from plmlab.models.seq2seq import Batch, Ids, forced_tokens

DROP_BELOW = 0.9


@contextmanager
def predicting(model: Any) -> Iterator[None]:
    """Turn off dropout and gradients, as when translating."""
    was_training = model.training
    was_caching = torch.is_autocast_cache_enabled()
    model.eval()
    torch.set_autocast_cache_enabled(True)  # or each decoded token would cast all the weights again
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)
        torch.set_autocast_cache_enabled(was_caching)
        torch.clear_autocast_cache()  # weights cast without gradient must not serve the pass that needs one


class Encoded(NamedTuple):
    """The encoder's output, which every pass of the decoder shares."""

    model: Any
    states: Tensor
    mask: Tensor

    @classmethod
    def of(cls, model: Any, batch: Batch) -> "Encoded":
        output = model.get_encoder()(input_ids=batch.input_ids, attention_mask=batch.attention_mask)
        return cls(model, output.last_hidden_state, batch.attention_mask)

    def rows(self, rows: Tensor) -> "Encoded":
        return Encoded(self.model, self.states[rows], self.mask[rows])

    def decode(self, *, use_cache: bool = False, **inputs: Any) -> Any:
        encoded = BaseModelOutput(last_hidden_state=self.states)
        return self.model(encoder_outputs=encoded, attention_mask=self.mask, use_cache=use_cache, **inputs)

    def predict(self, tokens: Tensor) -> Tensor:
        """Return the logits after each of (rows, length) tokens, without dropout or gradient."""
        with predicting(self.model):
            return self.decode(decoder_input_ids=tokens).logits

    @property
    def embedding(self) -> Any:
        return self.model.get_decoder().get_input_embeddings()

    def starts(self) -> Tensor:
        """Return a (rows, 1) column of start tokens."""
        return self.mask.new_full((len(self.mask), 1), self.model.config.decoder_start_token_id)


class Decoder:
    """Decodes step by step, and holds the cache between the steps."""

    def __init__(self, encoded: Encoded) -> None:
        self.encoded = encoded
        self.cache: Any = None

    def step(self, tokens: Tensor) -> Tensor:
        """Feed (rows, n) more tokens, and return the next one's (rows, vocabulary) logits in float32."""
        at_start = self.cache is None and tokens.shape[1] == 1
        output = self.encoded.decode(decoder_input_ids=tokens, cache=self.cache, use_cache=True)
        self.cache = output.cache
        logits, config = output.logits[:, -1].float(), self.encoded.model.config
        if config.pad_token_id != config.eos_token_id:
            logits[:, config.pad_token_id] = -torch.inf  # OPUS-MT models would write padding
        forced = forced_tokens(self.encoded.model) if at_start else ()
        if forced:  # a multilingual model must begin with the target language's token
            logits.fill_(-torch.inf)
            logits[:, forced] = 0
        return logits

    def keep(self, rows: Tensor) -> None:
        """Drop all other rows from the batch."""
        self.encoded = self.encoded.rows(rows)
        if self.cache is not None:
            self.cache.batch_select_indices(rows)


class CausalDecoder:
    """Does the same for a decoder-only language model."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.cache: Any = None

    def step(self, tokens: Tensor) -> Tensor:
        output = self.model(input_ids=tokens, cache=self.cache, use_cache=True, logits_to_keep=1)
        self.cache = output.cache
        return output.logits[:, -1].float()

    def keep(self, rows: Tensor) -> None:
        self.cache.batch_select_indices(rows)


@torch.no_grad()
def generate(encoded: Encoded, limits: Sequence[int], decoding: Sampling = GREEDY) -> list[Ids]:
    """Decode up to the end token or each row's limit."""
    decoder, end = Decoder(encoded), encoded.model.config.eos_token_id
    tokens = encoded.starts()
    outputs: list[list[int]] = [[] for _ in limits]
    in_batch = list(range(len(limits)))
    finished: set[int] = set()
    while len(finished) < len(limits):
        tokens = choose_tokens(decoder.step(tokens), decoding)[:, None]
        for row, token in zip(in_batch, tokens[:, 0].tolist(), strict=True):
            if row not in finished:
                outputs[row].append(token)
                if token == end or len(outputs[row]) >= limits[row]:
                    finished.add(row)
        # Dropping rows copies the whole cache, so it waits until a good share of them has finished.
        going = [place for place, row in enumerate(in_batch) if row not in finished]
        if 0 < len(going) <= DROP_BELOW * len(in_batch):
            kept = on_device(going, tokens.device)
            decoder.keep(kept)
            tokens, in_batch = tokens[kept], [in_batch[place] for place in going]
    return [tuple(output) for output in outputs]


@torch.no_grad()
def beams_of_length(encoded: Encoded, lengths: Sequence[int], width: int) -> list[list[Ids]]:
    """Return each row's `width` beam candidates, best first.

    A candidate has exactly `lengths[row]` tokens, and none of them is the end token.
    """
    device, end = encoded.mask.device, encoded.model.config.eos_token_id
    beam = torch.arange(width, device=device)
    decoder = Decoder(encoded.rows(torch.arange(len(lengths), device=device).repeat_interleave(width)))
    tokens = decoder.encoded.starts()  # (active rows × width, start token and those written)
    scores = torch.where(beam == 0, 0.0, -torch.inf).repeat(len(lengths))  # at first the beams are one
    active, candidates = list(range(len(lengths))), {}
    for written in range(max(lengths) + 1):
        going = [i for i, row in enumerate(active) if lengths[row] > written]
        if len(going) < len(active):
            for row, beams in zip(active, tokens.view(len(active), width, -1).tolist(), strict=True):
                candidates[row] = [tuple(candidate[1:]) for candidate in beams]
            if not going:
                break
            kept = (on_device(going, device)[:, None] * width + beam).flatten()
            decoder.keep(kept)
            active, tokens, scores = [active[i] for i in going], tokens[kept], scores[kept]

        # Extend every beam by every token, and keep each row's `width` best extensions.
        extended = scores[:, None] + decoder.step(tokens[:, -1:]).log_softmax(-1)
        extended[:, end] = -torch.inf
        best, chosen = extended.view(len(active), -1).topk(width)
        first_beams = torch.arange(len(active), device=device)[:, None] * width
        parents = (first_beams + chosen // extended.shape[1]).flatten()
        decoder.cache.self_attention_cache.reorder_cache(parents)  # a row's beams share the other cache
        tokens = torch.cat([tokens[parents], (chosen % extended.shape[1]).view(-1, 1)], 1)
        scores = best.flatten()
    return [candidates[row] for row in range(len(lengths))]
