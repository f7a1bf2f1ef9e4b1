"""Faster kernels than torch's defaults, for inference on x86 CPUs.

- Float32 linear layers go through oneDNN. The default, MKL, leaves AVX-512 unused on AMD processors, and
  repacks the weights for every product, which takes much of a decoding step.
- Attention for one query is two plain products. In bfloat16 the fused kernel takes five times as long.
"""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

MIN_WEIGHTS = 2**16  # below this, building a kernel costs more than it saves
MAX_ROWS_TO_PACK = 128  # with more rows, a packed copy of the weights gains too little for its memory


def inference_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context for inference, within which the weights must not change."""
    is_x86 = device.type == "cpu" and platform.machine() in ("x86_64", "AMD64")
    return InferenceKernels() if is_x86 and torch.backends.mkldnn.is_available() else nullcontext()


def attend_once(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, scale: float | None = None
) -> Tensor:
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = scores.masked_fill(~attn_mask, torch.finfo(scores.dtype).min)
    elif attn_mask is not None:
        scores = scores + attn_mask
    return scores.softmax(-1) @ value


class InferenceKernels(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.packed: dict[Tensor, Tensor] = {}

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.linear and not kwargs and not torch.is_grad_enabled():
            return self.linear(*args)
        if function is F.scaled_dot_product_attention and len(args) == 3:
            query, key, value = args
            is_plain = not any(map(kwargs.get, ("dropout_p", "is_causal", "enable_gqa")))
            if is_plain and query.shape[-2] == 1:
                return attend_once(query, key, value, kwargs.get("attn_mask"), kwargs.get("scale"))
        return function(*args, **kwargs)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = x.shape[:-1].numel()
        is_float32 = weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if rows < 2 or weight.numel() < MIN_WEIGHTS or not is_float32:
            return F.linear(x, weight, bias)
        if rows <= MAX_ROWS_TO_PACK and isinstance(weight, nn.Parameter) and weight not in self.packed:
            self.packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight, MAX_ROWS_TO_PACK)
        return torch.ops.mkldnn._linear_pointwise(x, self.packed.get(weight, weight), bias, "none", [], "")
