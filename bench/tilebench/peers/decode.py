"""Decode attention in Triton."""

import math

import triton
import triton.language as tl
from torch import Tensor

from ..inputs import F32, empty

LOG2E = math.log2(math.e)


@triton.jit
def merge_kernel(
    part: tl.tensor, lse: tl.tensor, o: tl.tensor, S: tl.constexpr, H: tl.constexpr, D: tl.constexpr
) -> None:
    h, b, s, d = tl.program_id(0), tl.program_id(1), tl.arange(0, S), tl.arange(0, D)
    logs = tl.load(lse + (b * S + s) * H + h)
    w = tl.exp2(logs - tl.max(logs))
    tl.store(
        o + (b * H + h) * D + d,
        tl.sum(tl.load(part + ((b * S + s[:, None]) * H + h) * D + d) * w[:, None], 0) / tl.sum(w),
    )


@triton.jit
def paged_kernel(
    q: tl.tensor,
    kc: tl.tensor,
    vc: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    part: tl.tensor,
    lse: tl.tensor,
    scale: tl.tensor,
    pages: tl.tensor,
    KV: tl.constexpr,
    G: tl.constexpr,
    D: tl.constexpr,
    TN: tl.constexpr,
) -> None:
    h, split, b, S = tl.program_id(0), tl.program_id(1), tl.program_id(2), tl.num_programs(1)
    r, d, length = tl.arange(0, 16), tl.arange(0, D), tl.load(lengths + b)
    query = tl.load(q + ((b * KV + h) * G + r[:, None]) * D + d, r[:, None] < G, 0.0)
    trips = tl.cdiv(length, TN)
    per = tl.cdiv(trips, S)
    top, total, acc = (
        tl.full([16], -1e30, tl.float32),
        tl.zeros([16], tl.float32),
        tl.zeros([16, D], tl.float32),
    )
    for j in range(split * per, tl.minimum(trips, (split + 1) * per)):
        at = j * TN + tl.arange(0, TN)
        where = ((tl.load(table + b * pages + at // 16, at < length, 0) * 16 + at % 16) * KV + h)[
            :, None
        ] * D + d
        s = tl.where(
            at < length, tl.dot(query, tl.load(kc + where).to(query.dtype).T) * scale, -float("inf")
        )
        new = tl.maximum(top, tl.max(s, 1))
        p, decay = tl.exp2(s - new[:, None]), tl.exp2(top - new)
        total, top = total * decay + tl.sum(p, 1), new
        acc = tl.dot(p.to(query.dtype), tl.load(vc + where).to(query.dtype), acc * decay[:, None])
    head = ((b * S + split) * KV + h) * G + r
    tl.store(part + head[:, None] * D + d, acc / tl.maximum(total, 1e-30)[:, None], r[:, None] < G)
    tl.store(lse + head, top + tl.log2(total), r < G)


def paged(tn: int, splits: int, warps: int, stages: int, *tensors: Tensor) -> None:
    q, kc, vc, table, lengths, out = tensors[:6]
    (b, heads, d), kv, pages = q.shape, kc.shape[2], table.shape[1]
    part, lse = empty(b, splits, heads, d, dtype=F32), empty(b, splits, heads, dtype=F32)
    arguments = q, kc, vc, table, lengths, part, lse, LOG2E * d**-0.5, pages, kv, heads // kv, d, tn
    paged_kernel[kv, splits, b](*arguments, num_warps=warps, num_stages=stages)
    merge_kernel[heads, b](part, lse, out, splits, heads, d)


@triton.jit
def mla_kernel(
    q: tl.tensor,
    cache: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    part: tl.tensor,
    lse: tl.tensor,
    scale: tl.tensor,
    pages: tl.tensor,
    H: tl.constexpr,
    TH: tl.constexpr,
    TN: tl.constexpr,
) -> None:
    split, b, S = tl.program_id(1), tl.program_id(2), tl.num_programs(1)
    h, d, e, length = (
        tl.program_id(0) * TH + tl.arange(0, TH),
        tl.arange(0, 512),
        512 + tl.arange(0, 64),
        tl.load(lengths + b),
    )
    qc, qr = (
        tl.load(q + (b * H + h[:, None]) * 576 + d),
        tl.load(q + (b * H + h[:, None]) * 576 + e),
    )
    trips = tl.cdiv(length, TN)
    per = tl.cdiv(trips, S)
    top, total, acc = (
        tl.full([TH], -1e30, tl.float32),
        tl.zeros([TH], tl.float32),
        tl.zeros([TH, 512], tl.float32),
    )
    for j in range(split * per, tl.minimum(trips, (split + 1) * per)):
        rows = (
            cache
            + (tl.load(table + b * pages + j * TN // 64) * 64 + j * TN % 64 + tl.arange(0, TN))[
                :, None
            ]
            * 576
        )
        c = tl.load(rows + d)
        s = tl.where(
            j * TN + tl.arange(0, TN) < length,
            tl.dot(qr, tl.load(rows + e).T, tl.dot(qc, c.T)) * scale,
            -float("inf"),
        )
        new = tl.maximum(top, tl.max(s, 1))
        p, decay = tl.exp2(s - new[:, None]), tl.exp2(top - new)
        total, top = total * decay + tl.sum(p, 1), new
        acc = tl.dot(p.to(c.dtype), c, acc * decay[:, None])
    head = (b * S + split) * H + h
    tl.store(part + head[:, None] * 512 + d, acc / tl.maximum(total, 1e-30)[:, None])
    tl.store(lse + head, top + tl.log2(total))


def mla(th: int, tn: int, splits: int, warps: int, stages: int, *tensors: Tensor) -> None:
    q, cache, table, lengths, out = tensors
    (b, heads, _), pages = q.shape, table.shape[1]
    part, lse = empty(b, splits, heads, 512, dtype=F32), empty(b, splits, heads, dtype=F32)
    arguments = q, cache, table, lengths, part, lse, LOG2E / 24, pages, heads, th, tn
    mla_kernel[heads // th, splits, b](*arguments, num_warps=warps, num_stages=stages)
    merge_kernel[heads, b](part, lse, out, splits, heads, 512)
