"""Linear recurrences in Triton."""

import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def compose(a0: tl.tensor, b0: tl.tensor, a1: tl.tensor, b1: tl.tensor) -> tl.tensor:
    return a0 * a1, b0 * a1 + b1


@triton.jit
def recurrence_kernel(
    a: tl.tensor, b: tl.tensor, h: tl.tensor, L: tl.tensor, T: tl.constexpr
) -> None:
    state = 0.0
    for j in range(0, L, T):
        at = tl.program_id(0) * L + j + tl.arange(0, T)
        gain, run = tl.associative_scan((tl.load(a + at), tl.load(b + at)), 0, compose)
        states = gain * state + run
        tl.store(h + at, states)
        state = tl.sum(tl.where(tl.arange(0, T) == T - 1, states, 0))


def recurrence(tile: int, warps: int, *tensors: Tensor) -> None:
    m, length = tensors[0].shape
    recurrence_kernel[(m,)](*tensors, length, tile, num_warps=warps)


@triton.jit
def selective_kernel(
    u: tl.tensor,
    dt: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    y: tl.tensor,
    D: tl.tensor,
    L: tl.tensor,
    T: tl.constexpr,
) -> None:
    d, batch, n = tl.program_id(0), tl.program_id(1), tl.arange(0, 16)[:, None]
    rate, state = tl.load(a + d * 16 + n) * 1.44269504, tl.zeros((16, 1), tl.float32)
    for j in range(0, L, T):
        at, shared = (
            (batch * D + d) * L + j + tl.arange(0, T)[None, :],
            (batch * 16 + n) * L + j + tl.arange(0, T)[None, :],
        )
        step = tl.load(dt + at).to(tl.float32)
        gain, run = tl.associative_scan(
            (tl.exp2(step * rate), step * tl.load(u + at) * tl.load(b + shared)), 1, compose
        )
        states = gain * state + run
        tl.store(y + at, tl.sum(states * tl.load(c + shared), 0, keep_dims=True))
        state = tl.sum(tl.where(tl.arange(0, T)[None, :] == T - 1, states, 0), 1, keep_dims=True)


def selective(tile: int, warps: int, *tensors: Tensor) -> None:
    batch, d, length = tensors[0].shape
    selective_kernel[d, batch](*tensors, d, length, tile, num_warps=warps)
