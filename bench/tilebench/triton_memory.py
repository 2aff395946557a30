"""Triton's side of the cases that memory limits. Each function gives one configuration."""

import torch
import triton
import triton.language as tl

from .race import Contestant


@triton.jit
def add_kernel(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, n: tl.tensor, tile: tl.constexpr
) -> None:
    i = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


def add(tile: int, warps: int) -> Contestant:
    return lambda a, b, out: add_kernel[(triton.cdiv(a.numel(), tile),)](
        a, b, out, a.numel(), tile, num_warps=warps
    )


@triton.jit
def tiled_kernel(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    tm: tl.constexpr,
    tn: tl.constexpr,
    operation: tl.constexpr,
) -> None:
    across = tl.cdiv(n, tn)
    i = (tl.program_id(0) // across * tm + tl.arange(0, tm))[:, None]
    j = (tl.program_id(0) % across * tn + tl.arange(0, tn))[None, :]
    inside = (i < m) & (j < n)
    x = tl.load(a + i * n + j, inside)
    if operation == "add":
        x += tl.load(b + i * n + j, inside)
    if operation == "scale":
        x *= tl.load(b + j, j < n)
    if operation == "transpose":
        tl.store(out + j * m + i, x, inside)
    else:
        tl.store(out + i * n + j, x, inside)


def tiled(operation: str, tm: int, tn: int, warps: int = 0) -> Contestant:
    """One tile a program, for "copy", "add", "scale" or "transpose" of a matrix."""

    def launch(a: torch.Tensor, *rest: torch.Tensor) -> None:
        m = a.shape[0] * (a.shape[1] if a.dim() == 4 else 1)
        n = a.numel() // m
        grid = (triton.cdiv(m, tm) * triton.cdiv(n, tn),)
        suitable = warps or min(max(tm * tn // 512, 1), 32)
        tiled_kernel[grid](a, rest[0], rest[-1], m, n, tm, tn, operation, num_warps=suitable)

    return launch


@triton.jit
def row_sum_kernel(x: tl.tensor, out: tl.tensor, k: tl.tensor, tile: tl.constexpr) -> None:
    row = tl.program_id(0)
    total = tl.zeros([tile], tl.float32)
    for first in range(0, k, tile):
        i = first + tl.arange(0, tile)
        total += tl.load(x + row * k + i, i < k, 0.0)
    tl.store(out + row, tl.sum(total))


def row_sum(tile: int, warps: int) -> Contestant:
    return lambda x, out: row_sum_kernel[(len(x),)](x, out, x.shape[1], tile, num_warps=warps)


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


def by_rows(operation: str, warps: int) -> Contestant:
    """A row a program, for "softmax", "row_cumsum", "layer_norm" or "rms_norm"."""

    def launch(*tensors: torch.Tensor) -> None:
        x, weight, bias, out = tensors[0], tensors[1], tensors[-2], tensors[-1]
        row_kernel[(len(x),)](x, weight, bias, out, x.shape[1], operation, num_warps=warps)

    return launch
