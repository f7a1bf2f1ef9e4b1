"""oneDNN reads its settings once, so each case takes a process of its own."""

import os
import platform
import subprocess
import sys

import pytest

CAPACITY = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"
SAME_SHAPE_TWICE = """
import torch
from plmlab.training import devices

torch.cpu._is_avx512_bf16_supported = lambda: {bfloat16}
devices.device()
for _ in range(2):
    torch.nn.functional.gelu(torch.ones(7, 64))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other CPUs keep the cache")
@pytest.mark.parametrize(
    ("bfloat16", "chosen", "hits"), [(False, {}, 0), (True, {}, 1), (False, {CAPACITY: "8"}, 1)]
)
def test_kernels_are_cached_only_for_bfloat16_or_on_request(bfloat16, chosen, hits):
    inherited = {name: value for name, value in os.environ.items() if name != CAPACITY}
    log = subprocess.check_output(
        [sys.executable, "-c", SAME_SHAPE_TWICE.format(bfloat16=bfloat16)],
        env=inherited | chosen | {"ONEDNN_VERBOSE": "profile_create"},
        text=True,
    )
    assert (log.count("create:cache_hit"), log.count("create:cache_miss")) == (hits, 2 - hits)
