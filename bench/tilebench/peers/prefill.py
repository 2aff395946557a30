"""Causal and linear attention in Triton, as our programs spell them."""

import triton
import triton.language as tl
from torch import Tensor

from ..inputs import cdiv, round_up


@triton.jit
def prefill_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    starts: tl.tensor,
    scale: tl.tensor,
    length: tl.tensor,
    qb: tl.tensor,
    qh: tl.tensor,
    qt: tl.tensor,
    kb: tl.tensor,
    kh: tl.tensor,
    kt: tl.tensor,
    G: tl.constexpr,
    D: tl.constexpr,
    TD: tl.constexpr,
    TM: tl.constexpr,
    TN: tl.constexpr,
    WINDOW: tl.constexpr,
    CAP: tl.constexpr,
) -> None:
    i, h, b = tl.num_programs(0) - 1 - tl.program_id(0), tl.program_id(1), tl.program_id(2)
    if starts is not None:
        length = tl.load(starts + b + 1) - tl.load(starts + b)
        b = tl.load(starts + b)
    if i * TM < length:
        r, c, d = i * TM + tl.arange(0, TM)[:, None], tl.arange(0, TN), tl.arange(0, TD)[None, :]
        query = tl.load(q + b * qb + h * qh + r * qt + d, (r < length) & (d < D), 0.0)
        top, total, acc = (
            tl.full([TM], -1e30, tl.float32),
            tl.zeros([TM], tl.float32),
            tl.zeros([TM, TD], tl.float32),
        )
        first = 0
        if WINDOW:
            first = tl.maximum(i * TM - WINDOW + 1, 0) // TN
        for j in range(first, tl.cdiv(tl.minimum((i + 1) * TM, length), TN)):
            at, inside = (
                b * kb + h // G * kh + (j * TN + c[:, None]) * kt + d,
                (j * TN + c[:, None] < length) & (d < D),
            )
            s = tl.dot(query, tl.load(k + at, inside, 0.0).T)
            if CAP:
                s = tl.inline_asm_elementwise(
                    "tanh.approx.f32 $0, $1;", "=r,r", [s * (scale / CAP)], tl.float32, True, 1
                ) * (CAP * 1.4426950408889634)
            else:
                s = s * (scale * 1.4426950408889634)
            back = r - j * TN - c[None, :]
            if WINDOW:
                if (j + 1) * TN > i * TM or j * TN <= (i + 1) * TM - WINDOW:
                    s = tl.where((back >= 0) & (back < WINDOW), s, -float("inf"))
            elif (j + 1) * TN > i * TM:
                s = tl.where(back >= 0, s, -float("inf"))
            new = tl.maximum(top, tl.max(s, 1))
            p, decay = tl.exp2(s - new[:, None]), tl.exp2(top - new)
            total, top = total * decay + tl.sum(p, 1), new
            acc = tl.dot(p.to(query.dtype), tl.load(v + at, inside, 0.0), acc * decay[:, None])
        tl.store(o + b * qb + h * qh + r * qt + d, acc / total[:, None], (r < length) & (d < D))


def varlen(longest: int, tm: int, tn: int, warps: int, stages: int, *tensors: Tensor) -> None:
    q, k, _, _, starts = tensors
    (_, heads, d), kv = q.shape, k.shape[1]
    strides = heads * d, d, heads * d, kv * d, d, kv * d
    arguments = *tensors, d**-0.5, 0, *strides, heads // kv, d, d, tm, tn, 0, 0
    prefill_kernel[cdiv(longest, tm), heads, len(starts) - 1](
        *arguments, num_warps=warps, num_stages=stages
    )


def causal(
    window: int, cap: int, tm: int, tn: int, warps: int, stages: int, *tensors: Tensor
) -> None:
    q, k, _, _ = tensors
    b, heads, length, d = q.shape
    arguments = *tensors, None, d**-0.5, length, *q.stride()[:3], *k.stride()[:3]
    constants = heads // k.shape[1], d, round_up(d), tm, tn, window, cap
    prefill_kernel[cdiv(length, tm), heads, b](
        *arguments, *constants, num_warps=warps, num_stages=stages
    )


@triton.jit
def linear_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    length: tl.tensor,
    D: tl.constexpr,
    CHUNK: tl.constexpr,
    TV: tl.constexpr,
) -> None:
    r, d, e = tl.arange(0, CHUNK), tl.arange(0, D), tl.program_id(0) * TV + tl.arange(0, TV)
    state = tl.zeros([D, TV], tl.float32)
    for c in range(length // CHUNK):
        at = (tl.program_id(1) * length + c * CHUNK + r[:, None]) * D
        qc, kt, vc = tl.load(q + at + d), tl.load(k + at + d).T, tl.load(v + at + e)
        s = tl.where(r[None, :] <= r[:, None], tl.dot(qc, kt), 0.0)
        tl.store(o + at + e, tl.dot(s.to(vc.dtype), vc, tl.dot(qc, state.to(qc.dtype))))
        state = tl.dot(kt, vc, state)


def linear(chunk: int, tv: int, warps: int, stages: int, *tensors: Tensor) -> None:
    heads, length, d = tensors[0].shape
    linear_kernel[d // tv, heads](
        *tensors, length, d, chunk, tv, num_warps=warps, num_stages=stages
    )
