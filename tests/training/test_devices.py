from contextlib import suppress

import pytest
import torch

from plmlab.training.devices import flushing_subnormals


def tiny_product():
    return (torch.tensor(1e-30) * torch.tensor(1e-10)).item()


@pytest.mark.skipif(not torch.set_flush_denormal(False), reason="this CPU has no such switch")
def test_subnormals_are_flushed_inside_only_even_when_nested_or_interrupted():
    with suppress(KeyboardInterrupt), flushing_subnormals():
        with flushing_subnormals():
            pass
        assert tiny_product() == 0
        raise KeyboardInterrupt
    assert tiny_product() == pytest.approx(1e-40, rel=1e-3, abs=0)
