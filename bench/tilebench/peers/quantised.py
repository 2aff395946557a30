"""Products with narrow weights in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from ..inputs import F32, cdiv, empty


@triton.jit
def w4a16_kernel(
    x: tl.tensor,
    w: tl.tensor,
    scales: tl.tensor,
    o: tl.tensor,
    M: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    TM: tl.constexpr,
    TN: tl.constexpr,
    S: tl.constexpr,
    HOW: tl.constexpr,
) -> None:
    r, c, k = (
        tl.program_id(0) * TM + tl.arange(0, TM),
        tl.program_id(1) * TN + tl.arange(0, TN),
        tl.arange(0, 128),
    )
    acc = tl.zeros([TN, TM] if HOW else [TM, TN], tl.float32)
    for g in range(tl.program_id(2) * (K // 128 // S), (tl.program_id(2) + 1) * (K // 128 // S)):
        words = tl.load(w + c[:, None] * (K // 8) + g * 16 + tl.arange(0, 16))
        a = tl.load(x + r[:, None] * K + g * 128 + k, r[:, None] < M, 0.0)
        b = (tl.reshape((words[:, :, None] >> (tl.arange(0, 8) * 4)) & 15, [TN, 128]) - 8).to(
            a.dtype
        ) * tl.load(scales + c + g * N)[:, None]
        if HOW:  # noqa: SIM108
            acc = tl.dot(b, a.T, acc)
        else:
            acc = tl.dot(a, b.T, acc)
    if HOW:
        acc = acc.T
    tl.store(o + (tl.program_id(2) * M + r[:, None]) * N + c, acc, r[:, None] < M)


@triton.jit
def add_parts_kernel(part: tl.tensor, o: tl.tensor, size: tl.tensor, S: tl.constexpr) -> None:
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(o + at, tl.sum(tl.load(part + tl.arange(0, S)[:, None] * size + at), 0))


def w4a16(
    tm: int, tn: int, splits: int, how: int, warps: int, stages: int, *tensors: Tensor
) -> None:
    x, w, scales, out = tensors[:4]
    (m, k), n = x.shape, len(w)
    part = empty(splits, m, n, dtype=F32) if splits > 1 else out
    w4a16_kernel[cdiv(m, tm), n // tn, splits](
        x, w, scales, part, m, n, k, tm, tn, splits, how, num_warps=warps, num_stages=stages
    )
    if splits > 1:
        add_parts_kernel[(m * n // 256,)](part, out, m * n, splits)


@triton.jit
def block_fp8_kernel(
    x: tl.tensor,
    w: tl.tensor,
    xs: tl.tensor,
    ws: tl.tensor,
    o: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    TM: tl.constexpr,
    TN: tl.constexpr,
) -> None:
    r, c, k = (
        tl.program_id(0) * TM + tl.arange(0, TM),
        tl.program_id(1) * TN + tl.arange(0, TN),
        tl.arange(0, 128),
    )
    acc = tl.zeros([TM, TN], tl.float32)
    for g in range(K // 128):
        scale = tl.load(xs + r + g * M) * tl.load(
            ws + tl.program_id(1) * TN // 128 * (K // 128) + g
        )
        acc += (
            tl.dot(
                tl.load(x + r[:, None] * K + g * 128 + k),
                tl.load(w + c[:, None] * K + g * 128 + k).T,
            )
            * scale[:, None]
        )
    tl.store(o + r[:, None] * N + c, acc)


def block_fp8(tm: int, tn: int, warps: int, stages: int, *tensors: Tensor) -> None:
    (m, k), n = tensors[0].shape, len(tensors[1])
    block_fp8_kernel[m // tm, n // tn](
        *tensors, m, n, k, tm, tn, num_warps=warps, num_stages=stages
    )


@triton.jit
def quantise_kernel(
    x: tl.tensor,
    o: tl.tensor,
    scales: tl.tensor,
    N: tl.constexpr,
    TM: tl.constexpr,
    TN: tl.constexpr,
) -> None:
    r, c = (
        tl.program_id(1) * TM + tl.arange(0, TM),
        tl.program_id(0) * TN + tl.arange(0, TN)[None, :],
    )
    y = tl.load(x + r[:, None] * N + c, c < N, 0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(y), 1), 1e-10) / 448
    tl.store(scales + r * tl.num_programs(0) + tl.program_id(0), scale)
    tl.store(o + r[:, None] * N + c, (y / scale[:, None]).to(o.dtype.element_ty), c < N)


def quantise(width: int, tm: int, warps: int, x: Tensor, out: Tensor, scales: Tensor) -> None:
    (m, n), parts = x.shape, scales.shape[1]
    quantise_kernel[parts, m // tm](x, out, scales, n, tm, width, num_warps=warps)
