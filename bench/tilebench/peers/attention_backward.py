"""Causal attention's gradients in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def delta_kernel(o: tl.tensor, g: tl.tensor, delta: tl.tensor, D: tl.constexpr) -> None:
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    at = rows[:, None] * D + tl.arange(0, D)
    tl.store(delta + rows, tl.sum(tl.load(o + at).to(tl.float32) * tl.load(g + at), 1))


@triton.jit
def keys_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    g: tl.tensor,
    lse: tl.tensor,
    delta: tl.tensor,
    dk: tl.tensor,
    dv: tl.tensor,
    scale: tl.tensor,
    S: tl.tensor,
    TN: tl.constexpr,
    TM: tl.constexpr,
    D: tl.constexpr,
) -> None:
    j, base = tl.program_id(0), tl.program_id(1) * S
    keys = j * TN + tl.arange(0, TN)
    mine = (base + keys)[:, None] * D + tl.arange(0, D)
    key, value = tl.load(k + mine), tl.load(v + mine)
    dkey, dvalue = tl.zeros((TN, D), tl.float32), tl.zeros((TN, D), tl.float32)
    for i in range(j * TN // TM, S // TM):
        rows = i * TM + tl.arange(0, TM)
        at = (base + rows)[:, None] * D + tl.arange(0, D)
        query, grad = tl.load(q + at), tl.load(g + at)
        p = tl.exp2(
            tl.dot(key, query.T) * (scale * 1.44269504)
            - tl.load(lse + base + rows)[None, :] * 1.44269504
        )
        if i * TM < (j + 1) * TN:
            p = tl.where(rows[None, :] >= keys[:, None], p, 0)
        dvalue = tl.dot(p.to(grad.dtype), grad, dvalue)
        ds = p * (tl.dot(value, grad.T) - tl.load(delta + base + rows)[None, :])
        dkey = tl.dot(ds.to(query.dtype), query, dkey)
    tl.store(dk + mine, dkey * scale)
    tl.store(dv + mine, dvalue)


@triton.jit
def queries_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    g: tl.tensor,
    lse: tl.tensor,
    delta: tl.tensor,
    dq: tl.tensor,
    scale: tl.tensor,
    S: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    D: tl.constexpr,
) -> None:
    i, base = tl.num_programs(0) - 1 - tl.program_id(0), tl.program_id(1) * S
    rows = i * TM + tl.arange(0, TM)
    mine = (base + rows)[:, None] * D + tl.arange(0, D)
    query, grad = tl.load(q + mine), tl.load(g + mine)
    logs, dl, acc = (
        tl.load(lse + base + rows)[:, None] * 1.44269504,
        tl.load(delta + base + rows)[:, None],
        tl.zeros((TM, D), tl.float32),
    )
    for j in range(tl.cdiv((i + 1) * TM, TN)):
        keys = j * TN + tl.arange(0, TN)
        at = (base + keys)[:, None] * D + tl.arange(0, D)
        key = tl.load(k + at)
        p = tl.exp2(tl.dot(query, key.T) * (scale * 1.44269504) - logs)
        if (j + 1) * TN > i * TM:
            p = tl.where(rows[:, None] >= keys[None, :], p, 0)
        acc = tl.dot((p * (tl.dot(grad, tl.load(v + at).T) - dl)).to(key.dtype), key, acc)
    tl.store(dq + mine, acc * scale)


def two_pass(big: int, little: int, warps: int, *tensors: Tensor) -> None:
    q, k, v, o, g, lse, dq, dk, dv = tensors
    (h, s, d), delta = q.shape, torch.empty_like(lse)
    inputs, rest = (q, k, v, g, lse, delta), (d**-0.5, s, big, little, d)
    delta_kernel[(h * s // 64,)](o, g, delta, d)
    keys_kernel[s // big, h](*inputs, dk, dv, *rest, num_warps=warps)
    queries_kernel[s // big, h](*inputs, dq, *rest, num_warps=warps)
