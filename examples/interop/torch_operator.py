"""A tile kernel as a PyTorch operator with a backward: silu(gate) * up, for matrices."""

from pathlib import Path
from typing import Any

import tilejit
import tilejit.torch
import torch

kernels = tilejit.load(Path(__file__).with_name("swiglu.cpp"))
WIDTH = 1024


def grid_for(gate: torch.Tensor, up: torch.Tensor) -> tuple[int, int]:
    if gate.dim() != 2 or gate.shape != up.shape:
        raise ValueError(f"swiglu takes two matrices of one shape, not {gate.shape} and {up.shape}")
    return gate.shape[0], tilejit.cdiv(gate.shape[1], WIDTH)


@tilejit.torch.operator("example::swiglu")
def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    out = gate.new_empty(gate.shape)
    kernels.forward(grid_for(gate, up), gate, up, out, WIDTH)
    return out


@tilejit.torch.operator("example::swiglu_backward")
def swiglu_backward(
    gate: torch.Tensor, up: torch.Tensor, grad: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    grad_gate, grad_up = gate.new_empty(gate.shape), up.new_empty(up.shape)
    kernels.backward(grid_for(gate, up), gate, up, grad, grad_gate, grad_up, WIDTH)
    return grad_gate, grad_up


def save_inputs(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:  # noqa: ANN401
    ctx.save_for_backward(*inputs)


swiglu.register_autograd(
    lambda ctx, grad: swiglu_backward(*ctx.saved_tensors, grad), setup_context=save_inputs
)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    both = torch.randn(33, 2 * 1500, device=device, requires_grad=True)
    gate, up = both.chunk(2, dim=1)
    expected = torch.nn.functional.silu(gate) * up
    (expected_grad,) = torch.autograd.grad(expected.sum(), both, retain_graph=True)

    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(
        lambda x: swiglu(*x.chunk(2, dim=1)), fullgraph=True, dynamic=True, backend=backend
    )
    for result in (swiglu(gate, up), compiled(both)):
        torch.testing.assert_close(result, expected)
        torch.testing.assert_close(torch.autograd.grad(result.sum(), both)[0], expected_grad)
    if device == "cuda":
        with torch.no_grad(), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = swiglu(gate, up)
        graph.replay()
        torch.testing.assert_close(captured, expected)
    print(f"example::swiglu is right on {device}: eager, compiled, and backward")


if __name__ == "__main__":
    main()
