"""A row a program, in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from ..inputs import round_up


@triton.jit
def row_sum_kernel(x: tl.tensor, out: tl.tensor, k: tl.tensor, tile: tl.constexpr) -> None:
    row = tl.program_id(0)
    total = tl.zeros([tile], tl.float32)
    for first in range(0, k, tile):
        i = first + tl.arange(0, tile)
        total += tl.load(x + row * k + i, i < k, 0.0)
    tl.store(out + row, tl.sum(total))


def row_sum(tile: int, warps: int, x: Tensor, out: Tensor) -> None:
    row_sum_kernel[(len(x),)](x, out, x.shape[1], tile, num_warps=warps)


@triton.jit
def row_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    n: tl.constexpr,
    operation: tl.constexpr,
) -> None:
    j = tl.arange(0, n)
    row = tl.load(x + tl.program_id(0) * n + j).to(tl.float32)
    if operation == "softmax":
        powers = tl.exp(row - tl.max(row))
        row = powers / tl.sum(powers)
    elif operation == "row_cumsum":
        row = tl.cumsum(row)
    else:
        if operation == "layer_norm":
            row -= tl.sum(row) / n
        row *= tl.rsqrt(tl.sum(row * row) / n + 1e-5) * tl.load(weight + j)
        if operation == "layer_norm":
            row += tl.load(bias + j)
    tl.store(out + tl.program_id(0) * n + j, row)


def by_rows(operation: str, warps: int, *tensors: Tensor) -> None:
    """For "softmax", "row_cumsum", "layer_norm" or "rms_norm"."""
    x, weight, bias, out = tensors[0], tensors[1], tensors[-2], tensors[-1]
    row_kernel[(len(x),)](x, weight, bias, out, x.shape[1], operation, num_warps=warps)


@triton.jit
def masked_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    tile: tl.constexpr,
    is_norm: tl.constexpr,
) -> None:
    j = tl.arange(0, tile)
    at, live = tl.program_id(0) * n + j, j < n
    row = tl.load(x + at, live, 0.0 if is_norm else -float("inf")).to(tl.float32)
    if is_norm:
        row = tl.where(live, row - tl.sum(row) / n, 0.0)
        row *= tl.rsqrt(tl.sum(row * row) / n + 1e-5) * tl.load(weight + j, live)
        row += tl.load(bias + j, live)
    else:
        powers = tl.exp(row - tl.max(row))
        row = powers / tl.sum(powers)
    tl.store(out + at, row, live)


def masked_rows(is_norm: bool, warps: int, *tensors: Tensor) -> None:
    x, weight, bias, out = tensors[0], tensors[1], tensors[-2], tensors[-1]
    m, n = x.shape
    masked_kernel[(m,)](x, weight, bias, out, n, round_up(n), is_norm, num_warps=warps)


@triton.jit
def add_norm_kernel(
    x: tl.tensor,
    residual: tl.tensor,
    w: tl.tensor,
    sums: tl.tensor,
    o: tl.tensor,
    N: tl.constexpr,
    TN: tl.constexpr,
) -> None:
    c = tl.arange(0, TN)
    at = tl.program_id(0) * N + c
    y = tl.load(x + at, c < N, 0.0).to(tl.float32) + tl.load(residual + at, c < N, 0.0).to(
        tl.float32
    )
    tl.store(sums + at, y, c < N)
    tl.store(o + at, y * tl.rsqrt(tl.sum(y * y) / N + 1e-5) * tl.load(w + c, c < N), c < N)


def add_norm(warps: int, *tensors: Tensor) -> None:
    m, n = tensors[0].shape
    add_norm_kernel[(m,)](*tensors, n, round_up(n), num_warps=warps)
