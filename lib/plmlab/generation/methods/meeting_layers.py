"""T5's own encoder, in which segments see each other in some layers only. It is for inference."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.models.t5.modeling_t5 import T5Attention, T5Stack

Segments = Sequence[Sequence[int]]
"""One input's token ids, cut into segments."""


def count_tokens(segments: Segments) -> int:
    return sum(map(len, segments))


def encode_meeting_in(layers: Collection[int], encoder: T5Stack, batch: Sequence[Segments]) -> list[Tensor]:
    """Return each input's states, (tokens, d_model). Its segments meet in `layers`, counted from 1."""
    # All tokens are laid end to end, without padding, and only attention needs to know the lengths.
    ids = [token for segments in batch for segment in segments for token in segment]
    apart = [len(segment) for segments in batch for segment in segments]
    together = [count_tokens(segments) for segments in batch]
    longest = max(together if layers else apart)
    bias = encoder.block[0].layer[0].SelfAttention.compute_bias(longest, longest).contiguous()
    states = encoder.embed_tokens(torch.tensor(ids, device=encoder.device))
    for number, block in enumerate(encoder.block, start=1):
        self_attention, feed_forward = block.layer
        spans = together if number in layers else apart
        added = attend_within(spans, self_attention.SelfAttention, self_attention.layer_norm(states), bias)
        states = feed_forward(states + added)
    return list(encoder.final_layer_norm(states).split(together))


def attend_within(spans: list[int], attention: T5Attention, states: Tensor, bias: Tensor) -> Tensor:
    """Compute the blocks on the diagonal of the attention matrix, and nothing outside them."""
    queries, keys, values = (
        projection(states).unflatten(1, (attention.n_heads, -1)).transpose(0, 1)[None].split(spans, dim=2)
        for projection in (attention.q, attention.k, attention.v)
    )
    # T5's position bias depends on distance alone, so its corner serves a span wherever that starts.
    mixed = [
        F.scaled_dot_product_attention(q, k, v, bias[..., :n, :n].to(q.dtype), scale=1.0)
        for q, k, v, n in zip(queries, keys, values, spans, strict=True)
    ]
    return attention.o(torch.cat(mixed, dim=2)[0].transpose(0, 1).flatten(1))
