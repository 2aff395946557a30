"""Products in Triton, by pointers."""

import triton
import triton.language as tl
from torch import Tensor

from ..inputs import F64, round_up


@triton.jit
def gemm_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
    ACC: tl.constexpr,
) -> None:
    i, j, acc = (
        tl.program_id(1) * TM + tl.arange(0, TM)[:, None],
        tl.program_id(0) * TN + tl.arange(0, TN)[None, :],
        tl.zeros((TM, TN), ACC),
    )
    for start in range(0, K, TK):
        k = start + tl.arange(0, TK)
        acc = tl.dot(
            tl.load(a + i * K + k[None, :], k[None, :] < K, 0),
            tl.load(b + k[:, None] * N + j, k[:, None] < K, 0),
            acc,
            out_dtype=ACC,
        )
    tl.store(c + i * N + j, acc)


def gemm(tm: int, tn: int, tk: int, warps: int, a: Tensor, b: Tensor, c: Tensor) -> None:
    (m, n), accumulator = c.shape, tl.float64 if a.dtype == F64 else tl.float32
    gemm_kernel[n // tn, m // tm](
        a, b, c, m, n, a.shape[1], tm, tn, tk, accumulator, num_warps=warps
    )


@triton.jit
def small_kernel(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, N: tl.constexpr, T: tl.constexpr
) -> None:
    i, j = tl.arange(0, T)[:, None], tl.arange(0, T)[None, :]
    at, live = tl.program_id(0) * N * N + i * N + j, (i < N) & (j < N)
    tl.store(
        c + at,
        tl.dot(tl.load(a + at, live, 0), tl.load(b + at, live, 0), input_precision="ieee"),
        live,
    )


def small(warps: int, a: Tensor, b: Tensor, c: Tensor) -> None:
    batch, n, _ = a.shape
    small_kernel[(batch,)](a, b, c, n, round_up(n), num_warps=warps)


@triton.jit
def moe_kernel(
    x: tl.tensor,
    w: tl.tensor,
    o: tl.tensor,
    slots: tl.tensor,
    experts: tl.tensor,
    rows: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    TOP: tl.constexpr,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
) -> None:
    expert = tl.load(experts + tl.program_id(1))
    if expert >= 0:
        slot, c, k = (
            tl.load(slots + tl.program_id(1) * TM + tl.arange(0, TM))[:, None],
            tl.program_id(0) * TN + tl.arange(0, TN),
            tl.arange(0, TK),
        )
        acc = tl.zeros([TM, TN], tl.float32)
        for g in range(K // TK):
            acc = tl.dot(
                tl.load(x + slot // TOP * K + g * TK + k, slot < rows, 0.0),
                tl.load(w + (expert * N + c[:, None]) * K + g * TK + k).T,
                acc,
            )
        tl.store(o + slot * N + c, acc, slot < rows)


def moe(tm: int, tn: int, tk: int, warps: int, stages: int, *tensors: Tensor) -> None:
    x, w, out, _, experts = tensors[:5]
    (_, n, k), rows = w.shape, len(out)
    moe_kernel[n // tn, len(experts)](
        *tensors[:5], rows, n, k, rows // len(x), tm, tn, tk, num_warps=warps, num_stages=stages
    )


@triton.jit
def kmeans_kernel(
    x: tl.tensor,
    centres: tl.tensor,
    norms: tl.tensor,
    labels: tl.tensor,
    K: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    D: tl.constexpr,
) -> None:
    rows, d = tl.program_id(0) * TM + tl.arange(0, TM), tl.arange(0, D)
    points, best, label = (
        tl.load(x + rows[:, None] * D + d),
        tl.full((TM,), float("inf"), tl.float32),
        tl.zeros((TM,), tl.int32),
    )
    for start in range(0, K, TN):
        j = start + tl.arange(0, TN)
        least, place = tl.min(
            tl.load(norms + j)[None, :]
            - 2 * tl.dot(points, tl.load(centres + j[:, None] * D + d).T),
            1,
            return_indices=True,
        )
        label, best = tl.where(least < best, start + place, label), tl.minimum(best, least)
    tl.store(labels + rows, label)


def kmeans(tm: int, tn: int, warps: int, *tensors: Tensor) -> None:
    n, (k, d) = len(tensors[0]), tensors[1].shape
    kmeans_kernel[(n // tm,)](*tensors, k, tm, tn, d, num_warps=warps)
