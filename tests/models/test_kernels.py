import pytest
import torch

from plmlab.models.kernels import InferenceKernels, inference_kernels

pytestmark = pytest.mark.skipif(
    not isinstance(inference_kernels(torch.device("cpu")), InferenceKernels), reason="needs an x86 CPU"
)


@pytest.mark.parametrize("bias", [True, False])
def test_it_gives_the_stock_products_for_any_number_of_rows(bias):
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 300, bias=bias)
    inputs = [torch.randn(*rows, 256) for rows in [(), (1,), (200,), (3, 1), (40, 5), (0,)]]
    inputs.append(torch.randn(256, 7).T)
    with torch.no_grad():
        stock = [layer(x) for x in inputs]
        with InferenceKernels() as mode:
            found = [layer(x) for x in inputs]
    assert len(mode.packed) == 1
    torch.testing.assert_close(found, stock, atol=1e-5, rtol=1e-5)


def test_a_pass_with_gradients_is_left_alone():
    layer = torch.nn.Linear(256, 300)
    with InferenceKernels():
        layer(torch.ones(4, 256)).sum().backward()
    assert layer.weight.grad.unique().tolist() == [4]


def test_a_linear_layer_keeps_the_precision_of_autocast():
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16), InferenceKernels():
        assert torch.nn.Linear(256, 300)(torch.ones(4, 256)).dtype == torch.bfloat16


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 1.0, "attn_mask": torch.tensor([[0, 0.5, -2, 1, -torch.inf]])},
        {"attn_mask": torch.tensor([[True, False, True, True, False]]), "dropout_p": 0.0},
        {"is_causal": True},
    ],
)
def test_one_query_gets_the_stock_attention(options):
    torch.manual_seed(0)
    inputs = [torch.randn(3, 2, length, 8) for length in (1, 5, 5)]
    with InferenceKernels():
        found = torch.nn.functional.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(found, torch.nn.functional.scaled_dot_product_attention(*inputs, **options))
