"""Knowledge attention: in every layer the input sees all passages, and a passage itself and the input."""

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.models.t5.modeling_t5 import T5Stack


def lay_out(input_ids: Tensor, real: Tensor, end_id: int) -> tuple[Tensor, Tensor]:
    """Each token's part (0 for the input, j for passage j) and its position, both (batch, tokens).

    The ids are `input </s> passage </s> passage`. Every passage takes the positions right after the input,
    and the end token that opens it the one after its last word. So T5 reads each as `input passage </s>`.
    """
    parts = (real & (input_ids == end_id)).cumsum(1)
    sizes = parts.new_zeros(len(parts), int(parts.max()) + 1).scatter_add(1, parts, real.long())
    within = real.cumsum(1) - 1 - (sizes.cumsum(1) - sizes).gather(1, parts)
    end_last = (within - 1) % sizes.gather(1, parts).clamp(min=1)
    return parts, torch.where(parts == 0, within, sizes[:, :1] + end_last)


def who_sees_whom(parts: Tensor) -> Tensor:
    """(batch, queries, keys)."""
    query, key = parts[:, :, None], parts[:, None, :]
    return (query == 0) | (key == 0) | (query == key)


def knowledge_attention(encoder: T5Stack, input_ids: Tensor, real: Tensor) -> Tensor:
    """T5's own layers and weights, under another mask and other positions."""
    parts, positions = lay_out(input_ids, real, encoder.config.eos_token_id)
    bias = position_bias(encoder, positions)  # (batch, heads, queries, keys)
    seen = who_sees_whom(parts) & real[:, None, :]
    bias = bias.masked_fill(~seen[:, None], -torch.inf)
    states = encoder.dropout(encoder.embed_tokens(input_ids))
    for block in encoder.block:
        states = block(states, position_bias=bias)[0]
    return encoder.dropout(encoder.final_layer_norm(states))


def position_bias(encoder: T5Stack, positions: Tensor) -> Tensor:
    """T5's learnt bias for the distance between each two of these positions."""
    tokens, attention = positions.shape[1], encoder.block[0].layer[0].SelfAttention
    by_distance = attention.compute_bias(1, 2 * tokens + 1, past_seen_tokens=tokens)[0, :, 0].T
    distances = positions[:, None, :] - positions[:, :, None]
    return F.embedding(tokens + distances, by_distance).permute(0, 3, 1, 2).contiguous()
