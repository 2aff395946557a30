"""Kernels as PyTorch operators, which torch.compile, autograd and CUDA graphs understand."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from . import _native, kernels

__all__ = ["attention", "cross_entropy", "layer_norm", "operator", "rms_norm"]

Context: TypeAlias = Any


def operator(name: str, mutates: Sequence[str] = ()) -> Callable[[Callable[..., Any]], Any]:
    """Makes the operator "namespace::name" of a function that allocates its results and launches.

    This is `torch.library.custom_op`, whose `register_autograd` gives it a backward, except that
    it needs no fake: for that the function itself is run, with its launches left out.
    """

    def define(function: Callable[..., object]) -> object:
        @functools.wraps(function)
        def without_launches(*args: object, **kwargs: object) -> object:
            before = _native.skip_launches(True)
            try:
                return function(*args, **kwargs)
            finally:
                _native.skip_launches(before)

        defined = torch.library.custom_op(name, function, mutates_args=mutates)
        defined.register_fake(without_launches)
        return defined

    return define


def rows(x: Tensor) -> Tensor:
    """As a matrix whose rows are along the last axis."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def like(x: Tensor) -> Tensor:
    """Row-major whatever x is, so that `rows` of it is a view."""
    return x.new_empty(x.shape)


def save_inputs(ctx: Context, inputs: Sequence[object], output: object) -> None:
    ctx.save_for_backward(*(x for x in inputs if isinstance(x, Tensor)))
    ctx.options = [x for x in inputs if not isinstance(x, Tensor)]


@operator("tilejit::rms_norm")
def rms_norm(x: Tensor, weight: Tensor, epsilon: float = 1e-5) -> Tensor:
    """Normalises the last axis."""
    kernels.rms_norm(rows(x), weight, rows(out := like(x)), epsilon)
    return out


@operator("tilejit::rms_norm_backward")
def rms_norm_backward(
    grad: Tensor, x: Tensor, weight: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    grad_x, grad_weight = like(x), like(weight)
    kernels.rms_norm_backward(rows(x), weight, rows(grad), rows(grad_x), grad_weight, epsilon)
    return grad_x, grad_weight


rms_norm.register_autograd(
    lambda ctx, grad: (*rms_norm_backward(grad, *ctx.saved_tensors, *ctx.options), None),
    setup_context=save_inputs,
)


@operator("tilejit::layer_norm")
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    """Normalises the last axis."""
    kernels.layer_norm(rows(x), weight, bias, rows(out := like(x)), epsilon)
    return out


@operator("tilejit::layer_norm_backward")
def layer_norm_backward(
    grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    grad_x, grad_weight, grad_bias = like(x), like(weight), like(bias)
    kernels.layer_norm_backward(
        rows(x), weight, rows(grad), rows(grad_x), grad_weight, grad_bias, epsilon
    )
    return grad_x, grad_weight, grad_bias


layer_norm.register_autograd(
    lambda ctx, grad: (*layer_norm_backward(grad, *ctx.saved_tensors, *ctx.options), None),
    setup_context=save_inputs,
)


def new_losses(logits: Tensor) -> Tensor:
    return logits.new_empty(
        logits.shape[:1], dtype=torch.promote_types(logits.dtype, torch.float32)
    )


@operator("tilejit::cross_entropy")
def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """A loss for each row of a matrix; 0 where the target is no column, such as -100."""
    kernels.cross_entropy(logits, targets, losses := new_losses(logits))
    return losses


@operator("tilejit::cross_entropy_backward")
def cross_entropy_backward(grad: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
    kernels.cross_entropy(logits, targets, new_losses(logits), grad, grad_logits := like(logits))
    return grad_logits


cross_entropy.register_autograd(
    lambda ctx, grad: (cross_entropy_backward(grad, *ctx.saved_tensors), None),
    setup_context=save_inputs,
)


@operator("tilejit::attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """For (batch, heads, length, size). Also returns the log-sum-exp, which has no gradient."""
    out = q.new_empty((*q.shape[:-1], v.shape[-1]))
    lse = q.new_empty(q.shape[:-1], dtype=torch.float32)
    kernels.attention(q, k, v, out, causal, scale, window, soft_cap, lse=lse)
    return out, lse


@operator("tilejit::attention_backward")
def attention_backward(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    lse: Tensor,
    causal: bool,
    scale: float | None,
    window: int,
    soft_cap: float,
) -> tuple[Tensor, Tensor, Tensor]:
    grads = like(q), like(k), like(v)
    tensors = q, k, v, out, lse, grad.contiguous(), *grads
    repeats = torch.are_deterministic_algorithms_enabled()
    kernels.attention_backward(*tensors, causal, scale, window, soft_cap, deterministic=repeats)
    return grads


def save_attention(ctx: Context, inputs: Sequence[object], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    save_inputs(ctx, [*inputs, *output], output)


attention.register_autograd(
    lambda ctx, grad, _: (*attention_backward(grad, *ctx.saved_tensors, *ctx.options), *[None] * 4),
    setup_context=save_attention,
)
