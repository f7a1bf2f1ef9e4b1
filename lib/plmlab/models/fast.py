"""The first token's final state of a BERT-like encoder, from the model's own weights, with less work.

- The tokens of all sequences stand in one (tokens, hidden) matrix, so no linear layer sees padding.
  Only attention pads: on a CPU within blocks of similar length, and on a GPU as one block, in one call.
- The last layer is computed for first tokens alone.
- Q, K and V come from one product.
- On a CPU, dropout masks are cut from raw random bits, several times faster than torch draws them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plmlab.models.inputs import Tokens, on_device

COVERED = ("bert", "roberta", "xlm-roberta", "distilbert")
BLOCK_SPREAD = 0.75  # a block's shortest sequence is at least this share of its longest
GPU_ALIGNMENT = 16  # of a block's length, or the fused kernel would pad the mask anew in every layer


def saves_arithmetic(device: torch.device) -> bool:
    """A CPU's time goes on arithmetic, and a GPU's on launching kernels."""
    return device.type == "cpu"


def covers(encoder: Any) -> bool:
    config = encoder.config
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in COVERED and absolute and not getattr(config, "is_decoder", False)


def anatomy(encoder: nn.Module) -> list[tuple[Any, ...]]:
    """Record what changes when a module is replaced or hooked, which this path would otherwise miss."""
    return [
        (
            type(part),
            vars(part).get("forward"),
            *part._forward_hooks,
            *part._forward_pre_hooks,
            *part._backward_hooks,
        )
        for name, part in encoder.named_modules()
        if "word_embeddings" not in name  # which it does call
    ]


class Layer(NamedTuple):
    """One layer's modules, under the same names for every covered model."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: float
    mix: nn.Linear
    mix_dropout: float
    mix_norm: nn.Module
    up: nn.Linear
    activation: nn.Module
    down: nn.Linear
    down_dropout: float
    down_norm: nn.Module


def layers_of(encoder: Any) -> list[Layer]:
    def rate(module: nn.Dropout) -> float:
        return module.p if module.training else 0.0

    def bert(layer: Any) -> Layer:
        heads, mix, up, down = layer.attention.self, layer.attention.output, layer.intermediate, layer.output
        return Layer(
            heads.query, heads.key, heads.value, rate(heads.dropout),
            mix.dense, rate(mix.dropout), mix.LayerNorm,
            up.dense, up.intermediate_act_fn, down.dense, rate(down.dropout), down.LayerNorm,
        )  # fmt: skip

    def distilbert(layer: Any) -> Layer:
        heads, ffn = layer.attention, layer.ffn
        return Layer(
            heads.q_lin, heads.k_lin, heads.v_lin, rate(heads.dropout),
            heads.out_lin, 0.0, layer.sa_layer_norm,
            ffn.lin1, ffn.activation, ffn.lin2, rate(ffn.dropout), layer.output_layer_norm,
        )  # fmt: skip

    if encoder.config.model_type == "distilbert":
        return [distilbert(layer) for layer in encoder.transformer.layer]
    return [bert(layer) for layer in encoder.encoder.layer]


class Layout(NamedTuple):
    """How packed tokens map to padded blocks and back, for sequences sorted longest first."""

    masks: list[Tensor]  # one a block: (sequences, 1, 1, length), 0 on tokens and -inf on padding
    to_blocks: Tensor  # for each slot of the blocks, its token
    from_blocks: Tensor  # for each token, its slot
    firsts: Tensor  # for each sequence, its first token


def lay_out(lengths: np.ndarray, device: torch.device, spread: float = BLOCK_SPREAD) -> Layout:
    starts = lengths.cumsum() - lengths
    masks, slots, filled = [], [], []
    begin = 0
    spread, alignment = (spread, 1) if saves_arithmetic(device) else (0, GPU_ALIGNMENT)
    dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32
    while begin < len(lengths):
        end = np.count_nonzero(lengths >= spread * lengths[begin])
        offsets = np.arange(-(-lengths[begin] // alignment) * alignment)
        real = offsets < lengths[begin:end, None]
        mask = on_device(np.where(real, 0, -np.inf).astype(np.float32)[:, None, None], device)
        masks.append(mask if saves_arithmetic(device) else mask.to(dtype))
        slots.append((starts[begin:end, None] + offsets * real).ravel())
        filled.append(real.ravel())
        begin = int(end)
    indices = (np.concatenate(slots), np.flatnonzero(np.concatenate(filled)), starts)
    return Layout(masks, *(on_device(index, device) for index in indices))


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """Draw 1 / (1 - rate) where a value is kept and 0 where it is dropped. The rate is exact to 2^-17."""
    seed = int(torch.randint(2**62, ()))  # through torch, so that its seed and state govern the mask
    bits = np.random.SFC64(seed).random_raw((like.numel() + 3) // 4).view(np.uint16)[: like.numel()]
    kept = torch.from_numpy((bits >= round(rate * 2**16)).view(np.uint8))
    return kept.view(like.shape).float().mul_(1 / (1 - rate))


def dropout(x: Tensor, rate: float) -> Tensor:
    if rate and saves_arithmetic(x.device):
        return x * keep_mask(x, rate)
    return F.dropout(x, rate)


def add_dropped(residual: Tensor, x: Tensor, rate: float) -> Tensor:
    if rate and saves_arithmetic(x.device):
        return torch.addcmul(residual, x, keep_mask(x, rate))
    return residual + F.dropout(x, rate)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, rate: float) -> Tensor:
    """Compute attention. Query, key and value are (sequences, heads, length, head size)."""
    # torch's fused CPU kernel has no dropout, and its bfloat16 backward pass is slow on short sequences.
    slow_on_cpu = saves_arithmetic(query.device) and (rate or query.requires_grad)
    missing_on_mps = query.device.type == "mps" and rate
    if slow_on_cpu or missing_on_mps:
        scores = torch.add(mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)
        return dropout(scores.softmax(-1), rate) @ value
    return F.scaled_dot_product_attention(query, key, value, mask.to(query.dtype), dropout_p=rate)


def in_blocks(x: Tensor, parts: Sequence[nn.Linear], layout: Layout, heads: int) -> list[Sequence[Tensor]]:
    """Apply `parts` as one product, and split it by block into (sequences, heads, length, head size)."""
    joined = F.linear(x, torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
    shapes = [(mask.shape[0], mask.shape[-1]) for mask in layout.masks]
    padded = joined.index_select(0, layout.to_blocks)
    blocks = padded.split([rows * length for rows, length in shapes]) if shapes[1:] else [padded]
    return [
        [part.transpose(1, 2) for part in block.view(*shape, len(parts), heads, -1).unbind(2)]
        for block, shape in zip(blocks, shapes, strict=True)
    ]


def attention(x: Tensor, layer: Layer, layout: Layout, heads: int) -> Tensor:
    blocks = in_blocks(x, (layer.query, layer.key, layer.value), layout, heads)
    attended = [
        attend(query, key, value, mask, layer.attention_dropout).transpose(1, 2).reshape(-1, x.shape[1])
        for (query, key, value), mask in zip(blocks, layout.masks, strict=True)
    ]
    return (torch.cat(attended) if attended[1:] else attended[0]).index_select(0, layout.from_blocks)


def first_token_attention(x: Tensor, firsts: Tensor, layer: Layer, layout: Layout, heads: int) -> Tensor:
    blocks = in_blocks(x, (layer.key, layer.value), layout, heads)
    queries = layer.query(firsts).view(len(firsts), heads, 1, -1).split([len(mask) for mask in layout.masks])
    attended = [
        attend(query, key, value, mask, layer.attention_dropout).flatten(1)
        for query, (key, value), mask in zip(queries, blocks, layout.masks, strict=True)
    ]
    return torch.cat(attended)


def finish_layer(x: Tensor, attended: Tensor, layer: Layer) -> Tensor:
    x = layer.mix_norm(add_dropped(x, layer.mix(attended), layer.mix_dropout))
    return layer.down_norm(add_dropped(x, layer.down(layer.activation(layer.up(x))), layer.down_dropout))


def embed(encoder: Any, sequences: Sequence[Tokens]) -> Tensor:
    tables, device = encoder.embeddings, encoder.device
    first_position = encoder.config.pad_token_id + 1 if "roberta" in encoder.config.model_type else 0
    ids = np.concatenate([sequence.ids for sequence in sequences])
    positions = np.concatenate([np.arange(len(sequence.ids)) for sequence in sequences]) + first_position
    x = tables.word_embeddings(on_device(ids, device)) + tables.position_embeddings(
        on_device(positions, device)
    )
    if hasattr(tables, "token_type_embeddings"):
        types = np.concatenate([sequence.types or [0] * len(sequence.ids) for sequence in sequences])
        x = x + tables.token_type_embeddings(on_device(types, device))
    return dropout(tables.LayerNorm(x), tables.dropout.p if tables.training else 0.0)


def lower_states(encoder: Any, sequences: Sequence[Tokens], depth: int) -> list[Tensor]:
    """Return each sequence's (tokens, hidden) states after the first `depth` layers.

    On a CPU nothing is padded here, so that a sequence's states don't depend on what shares its batch.
    """
    lengths = np.array([len(sequence.ids) for sequence in sequences])
    order = np.argsort(-lengths, kind="stable")
    layout = lay_out(lengths[order], encoder.device, spread=1)
    x = embed(encoder, [sequences[index] for index in order])
    for layer in layers_of(encoder)[:depth]:
        x = finish_layer(x, attention(x, layer, layout, encoder.config.num_attention_heads), layer)
    states = x.split(lengths[order].tolist())
    return [states[index] for index in order.argsort()]


def first_token_states(encoder: Any, inputs: Sequence[Any], depth: int = 0) -> Tensor:
    """Compute `encoder(...).last_hidden_state[:, 0]`, of shape (sequences, hidden).

    The inputs are sequences of tokens or, with a `depth`, their `lower_states` after so many layers.
    """
    lengths = np.array([len(each) if depth else len(each.ids) for each in inputs])
    order = np.argsort(-lengths, kind="stable")
    layout = lay_out(lengths[order], encoder.device)
    heads = encoder.config.num_attention_heads
    *layers, last = layers_of(encoder)[depth:]

    ordered = [inputs[index] for index in order]
    x = torch.cat(ordered).to(encoder.dtype) if depth else embed(encoder, ordered)  # (tokens, hidden)
    for layer in layers:
        x = finish_layer(x, attention(x, layer, layout, heads), layer)
    firsts = x.index_select(0, layout.firsts)
    firsts = finish_layer(firsts, first_token_attention(x, firsts, last, layout, heads), last)
    return firsts.index_select(0, on_device(order.argsort(), encoder.device))
