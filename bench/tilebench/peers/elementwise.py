"""Elementwise programs in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from ..inputs import cdiv


@triton.jit
def add_kernel(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, n: tl.tensor, tile: tl.constexpr
) -> None:
    i = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


def add(tile: int, warps: int, a: Tensor, b: Tensor, out: Tensor) -> None:
    add_kernel[(cdiv(a.numel(), tile),)](a, b, out, a.numel(), tile, num_warps=warps)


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


def tiled(operation: str, tm: int, tn: int, warps: int, a: Tensor, *rest: Tensor) -> None:
    """One tile a program, for "copy", "add", "scale" or "transpose". 0 warps suits the tile."""
    m = a.shape[0] * (a.shape[1] if a.dim() == 4 else 1)
    n = a.numel() // m
    grid, suitable = (cdiv(m, tm) * cdiv(n, tn),), warps or min(max(tm * tn // 512, 1), 32)
    tiled_kernel[grid](a, rest[0], rest[-1], m, n, tm, tn, operation, num_warps=suitable)


@triton.jit
def copy_kernel(a: tl.tensor, b: tl.tensor, TM: tl.constexpr, N: tl.constexpr) -> None:
    i = (tl.program_id(0) * TM + tl.arange(0, TM))[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(b + i, tl.load(a + i))


def copy(x: Tensor, out: Tensor) -> None:
    m, n = x.shape
    copy_kernel[(m // 64,)](x, out, 64, n, num_warps=4 if n <= 128 else 32)


@triton.jit
def scale_kernel(
    a: tl.tensor, d: tl.tensor, b: tl.tensor, N: tl.tensor, TM: tl.constexpr, TN: tl.constexpr
) -> None:
    j = tl.program_id(0) * TN + tl.arange(0, TN)
    i = (tl.program_id(1) * TM + tl.arange(0, TM))[:, None] * N + j[None, :]
    tl.store(b + i, tl.load(a + i) * tl.load(d + j)[None, :])


def scale(a: Tensor, d: Tensor, out: Tensor) -> None:
    n = len(d)
    scale_kernel[n // 256, n // 4](a, d, out, n, 4, 256)


@triton.jit
def rotate(
    source: tl.tensor,
    target: tl.tensor,
    c: tl.tensor,
    s: tl.tensor,
    H: tl.constexpr,
    D: tl.constexpr,
) -> None:
    at = tl.arange(0, H)[:, None] * D + tl.arange(0, D // 2)
    a, b = tl.load(source + at).to(tl.float32), tl.load(source + at + D // 2).to(tl.float32)
    tl.store(target + at, a * c - b * s)
    tl.store(target + at + D // 2, b * c + a * s)


@triton.jit
def rope_kernel(
    qkv: tl.tensor,
    positions: tl.tensor,
    slots: tl.tensor,
    angles: tl.tensor,
    q: tl.tensor,
    kc: tl.tensor,
    vc: tl.tensor,
    H: tl.constexpr,
    KV: tl.constexpr,
    D: tl.constexpr,
) -> None:
    i = tl.program_id(0)
    at, slot, source = (
        angles + tl.load(positions + i) * D + tl.arange(0, D // 2)[None, :],
        tl.load(slots + i),
        qkv + i * (H + 2 * KV) * D,
    )
    c, s = tl.load(at), tl.load(at + D // 2)
    rotate(source, q + i * H * D, c, s, H, D)
    rotate(source + H * D, kc + slot * KV * D, c, s, KV, D)
    tl.store(
        vc + slot * KV * D + tl.arange(0, KV * D),
        tl.load(source + (H + KV) * D + tl.arange(0, KV * D)),
    )


def rope(warps: int, *tensors: Tensor) -> None:
    (m, heads, d), kv = tensors[4].shape, tensors[5].shape[2]
    rope_kernel[(m,)](*tensors, heads, kv, d, num_warps=warps)
