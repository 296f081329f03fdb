import pytest
import torch

from ddqn_cli.agent import kernels


@pytest.mark.parametrize(("rows", "bias"), [(1, True), (32, True), (5, False)])
def test_a_large_layer_has_pytorchs_outputs_and_gradients(rows, bias):
    torch.manual_seed(0)
    layer = kernels.Linear(1100, 500, bias)
    inputs, upstream = torch.randn(rows, 1100, requires_grad=True), torch.randn(rows, 500)
    found = []
    for forward in (kernels.Linear.forward, torch.nn.Linear.forward):
        outputs = forward(layer, inputs).relu_()
        gradients = torch.autograd.grad(outputs, [inputs, *layer.parameters()], upstream)
        found.append([outputs, *gradients])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_it_takes_the_fast_path_on_x86_and_has_second_derivatives():
    layer, inputs = kernels.Linear(1100, 500, bias=False), torch.ones(1, 1100, requires_grad=True)
    outputs = layer(inputs)
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    assert ("_Product" in outputs.grad_fn.name()) == x86
    (slope,) = torch.autograd.grad(outputs.sum(), inputs, create_graph=True)
    slope.sum().backward()  # of the sum of all weights
    assert layer.weight.grad.unique().tolist() == [1]
