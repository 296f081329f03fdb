import pytest
import torch

from ddqn_cli.agent.linear import Linear

ON_X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")


@pytest.mark.parametrize(("rows", "bias"), [(1, True), (32, True), (5, False)])
def test_a_large_layer_has_pytorchs_outputs_and_gradients(rows, bias):
    torch.manual_seed(0)
    layer = Linear(1100, 500, bias)
    inputs, upstream = torch.randn(rows, 1100, requires_grad=True), torch.randn(rows, 500)
    found = []
    for forward in (Linear.forward, torch.nn.Linear.forward):
        outputs = forward(layer, inputs).relu_()
        gradients = torch.autograd.grad(outputs, [inputs, *layer.parameters()], upstream)
        found.append([outputs, *gradients])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_it_takes_the_fast_path_on_x86_and_has_second_derivatives():
    layer, inputs = Linear(1100, 500, bias=False), torch.ones(1, 1100, requires_grad=True)
    outputs = layer(inputs)
    assert ("_Product" in outputs.grad_fn.name()) == ON_X86
    (slope,) = torch.autograd.grad(outputs.sum(), inputs, create_graph=True)
    slope.sum().backward()  # of the sum of all weights
    assert layer.weight.grad.unique().tolist() == [1]


def test_in_bf16_only_many_rows_are_worth_the_cast():
    layer = Linear(1100, 500)
    with torch.autocast("cpu", torch.bfloat16):
        few, many = (layer(torch.ones(rows, 1100).bfloat16()).dtype for rows in (32, 256))
    assert (few, many) == (torch.float32 if ON_X86 else torch.bfloat16, torch.bfloat16)


def test_a_users_code_can_do_with_it_what_it_can_with_pytorchs():
    layer, inputs = Linear(1100, 500), torch.randn(3, 1100)
    expected = layer(inputs)
    torch.testing.assert_close(torch.func.vmap(layer)(inputs[:, None])[:, 0], expected)
    layer(inputs[:0]).sum().backward()
    assert not layer.weight.grad.any()
    torch.testing.assert_close(layer.double()(inputs.double()).float(), expected)
