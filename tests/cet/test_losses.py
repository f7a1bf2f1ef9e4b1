import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from plmlab.cet import cet_loss
from plmlab.cet.methods.bss import smallest_singular_value_squared
from plmlab.cet.methods.r3f import symmetric_kl


def test_against_a_hand_calculation():
    logits = torch.tensor([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.1, 0.1, 0.8]]).log()
    references = torch.tensor([[[0.2, 0.7, 0.1], [0.5, 0.25, 0.25]]]).log().expand(3, 2, 3)
    mask = torch.tensor([[True, True], [True, False], [False, False]])
    by_hand = [0.9 * 0.6 + 0.1 * (0.2 + 0.5) / 2, 0.9 * 0.5 + 0.1 * 0.7, 0.8]
    assert cet_loss(logits, references, mask, torch.tensor([0, 1, 2])).item() == pytest.approx(
        -np.log(by_hand).mean()
    )


@given(seed=st.integers(0, 999), k=st.integers(0, 4), w0=st.sampled_from([0.0, 0.3, 0.9, 1.0]))
def test_value_and_gradient_match_the_formula_in_probabilities(seed, k, w0):
    torch.manual_seed(seed)
    logits, references = (
        torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in [(5, 4), (5, k, 4)]
    )
    mask, labels = torch.rand(5, k) < 0.5, torch.randint(4, (5,))
    mixed = [
        w0 * own.softmax(0) + (1 - w0) * others[kept].softmax(1).mean(0) if kept.any() else own.softmax(0)
        for own, others, kept in zip(logits, references, mask, strict=True)
    ]
    losses = cet_loss(logits, references, mask, labels, w0), F.nll_loss(torch.stack(mixed).log(), labels)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, [logits, references], materialize_grads=True) for loss in losses)
    )


def test_a_probability_too_small_for_float32_keeps_its_loss():
    logits = torch.tensor([[-500.0, 500.0]])
    assert cet_loss(
        logits, logits[:, None], torch.tensor([[True]]), torch.tensor([0])
    ).item() == pytest.approx(1000)


@pytest.mark.parametrize("filler", [math.nan, math.inf, -math.inf])
def test_masked_references_and_absent_options_do_no_harm(filler):
    logits = torch.tensor([[1.0, 0.0, -math.inf]], requires_grad=True)
    references = torch.tensor([[[1.0, 0.0, -math.inf], [filler] * 3]], requires_grad=True)
    loss = cet_loss(logits, references, torch.tensor([[True, False]]), torch.tensor([0]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-1)))
    assert logits.grad.isfinite().all()
    assert references.grad[0, 0, 0] < 0
    assert not references.grad[0, 1].any()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"w0": 1.5}, "w0"),
        ({"labels": torch.tensor([3])}, "out of range"),
        ({"reference_mask": torch.ones(1, 5)}, "shapes"),
    ],
)
def test_bad_input_is_named(changes, cause):
    good = {
        "logits": torch.zeros(1, 3),
        "reference_logits": torch.zeros(1, 2, 3),
        "labels": torch.tensor([0]),
    }
    with pytest.raises(ValueError, match=cause):
        cet_loss(**good | {"reference_mask": torch.ones(1, 2, dtype=torch.bool)} | changes)


def test_the_baselines_penalties_by_hand():
    assert smallest_singular_value_squared(torch.tensor([[0.0, 3, 0], [2, 0, 0]])).item() == pytest.approx(4)
    p, q = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.75, 0.25]]).log()
    assert symmetric_kl(p, q).item() == pytest.approx(0.25 * math.log(3))
