"""Gradients and an optimiser in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from ..inputs import F32, cdiv, empty, round_up


@triton.jit
def layer_norm_kernel(
    x: tl.tensor,
    dy: tl.tensor,
    w: tl.tensor,
    mean: tl.tensor,
    rstd: tl.tensor,
    dx: tl.tensor,
    parts: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    W: tl.constexpr,
) -> None:
    c = tl.arange(0, W)
    weight, dw, db = (
        tl.load(w + c, c < N, 0).to(tl.float32),
        tl.zeros((W,), tl.float32),
        tl.zeros((W,), tl.float32),
    )
    for i in range(tl.program_id(0), M, tl.num_programs(0)):
        r, g = tl.load(rstd + i), tl.load(dy + i * N + c, c < N, 0).to(tl.float32)
        normal, wg = (tl.load(x + i * N + c, c < N, 0) - tl.load(mean + i)) * r, weight * g
        tl.store(
            dx + i * N + c, (wg - (normal * (tl.sum(normal * wg) / N) + tl.sum(wg) / N)) * r, c < N
        )
        dw += g * normal
        db += g
    tl.store(parts + tl.program_id(0) * N + c, dw, c < N)
    tl.store(parts + (tl.num_programs(0) + tl.program_id(0)) * N + c, db, c < N)


def layer_norm(blocks: int, warps: int, *tensors: Tensor) -> tuple[Tensor, ...]:
    m, n = tensors[0].shape
    parts = empty(2, blocks, n, dtype=F32)
    layer_norm_kernel[(blocks,)](*tensors[:6], parts, m, n, round_up(n), num_warps=warps)
    return tensors[5], *parts.sum(1)


@triton.jit
def cross_entropy_kernel(
    x: tl.tensor, target: tl.tensor, loss: tl.tensor, dx: tl.tensor, V: tl.tensor, T: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    y, top, total = tl.load(target + row), -float("inf"), 0.0
    for j in range(0, V, T):
        c = j + tl.arange(0, T)
        v = tl.load(x + row * V + c, c < V, -float("inf")).to(tl.float32)
        new = tl.maximum(top, tl.max(v))
        total = total * tl.exp(top - new) + tl.sum(tl.exp(v - new))
        top = new
    lse = top + tl.log(total)
    tl.store(loss + row, lse - tl.load(x + row * V + y))
    for j in range(0, V, T):
        c = j + tl.arange(0, T)
        p = tl.exp(tl.load(x + row * V + c, c < V) - lse)
        tl.store(dx + row * V + c, tl.where(c == y, p - 1, p), c < V)


def cross_entropy(tile: int, warps: int, *tensors: Tensor) -> None:
    m, vocabulary = tensors[0].shape
    cross_entropy_kernel[(m,)](*tensors, vocabulary, tile, num_warps=warps)


@triton.jit
def adamw_kernel(
    p: tl.tensor,
    g: tl.tensor,
    m: tl.tensor,
    v: tl.tensor,
    n: tl.tensor,
    lr: tl.tensor,
    b1: tl.tensor,
    b2: tl.tensor,
    c1: tl.tensor,
    c2: tl.tensor,
    T: tl.constexpr,
) -> None:
    i = tl.program_id(0) * T + tl.arange(0, T)
    grad = tl.load(g + i, i < n).to(tl.float32)
    mean, square = (
        b1 * tl.load(m + i, i < n).to(tl.float32) + (1 - b1) * grad,
        b2 * tl.load(v + i, i < n).to(tl.float32) + (1 - b2) * grad * grad,
    )
    tl.store(
        p + i,
        tl.load(p + i, i < n).to(tl.float32) * (1 - lr * 0.01)
        - lr * (mean / c1) / (tl.sqrt(square / c2) + 1e-8),
        i < n,
    )
    tl.store(m + i, mean, i < n)
    tl.store(v + i, square, i < n)


def adamw(c1: float, c2: float, *tensors: Tensor) -> None:
    n = len(tensors[0])
    adamw_kernel[(cdiv(n, 1024),)](*tensors, n, 0.1, 0.9, 0.999, c1, c2, 1024)


@triton.jit
def embedding_kernel(ids: tl.tensor, dy: tl.tensor, table: tl.tensor, D: tl.constexpr) -> None:
    c = tl.arange(0, D)
    tl.atomic_add(
        table + tl.load(ids + tl.program_id(0)) * D + c,
        tl.load(dy + tl.program_id(0) * D + c),
        sem="relaxed",
    )


def embedding(ids: Tensor, dy: Tensor, table: Tensor) -> None:
    embedding_kernel[(len(ids),)](ids, dy, table, dy.shape[1])
