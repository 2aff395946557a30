"""Attention in Triton, with tensor descriptors, and masks on the diagonal only."""

import itertools
import math

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from ..case import Contestant


@triton.jit
def attend(
    state: tl.tensor,
    queries: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    head_start: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    scale: tl.tensor,
    masked: tl.constexpr,
    tm: tl.constexpr,
    tn: tl.constexpr,
) -> tl.tensor:
    acc, top, total = state
    for j in tl.range(start, stop, tn):
        scores = tl.dot(queries, k.load([head_start + j, 0]).T)
        if masked:
            seen = (start + tl.arange(0, tm))[:, None] >= (j + tl.arange(0, tn))[None, :]
            scores = tl.where(seen, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1) * scale)
        weights = tl.math.exp2(scores * scale - new_top[:, None])
        decay = tl.math.exp2(top - new_top)
        values = v.load([head_start + j, 0])
        acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
        top, total = new_top, total * decay + tl.sum(weights, 1)
    return acc, top, total


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    causal: tl.constexpr,
    size: tl.constexpr,
    tm: tl.constexpr,
    tn: tl.constexpr,
) -> None:
    row = (tl.num_programs(0) - 1 - tl.program_id(0)) * tm
    head = tl.program_id(1) * length
    queries = q.load([head + row, 0])
    state = (
        tl.zeros([tm, size], tl.float32),
        tl.full([tm], float("-inf"), tl.float32),
        tl.zeros([tm], tl.float32),
    )
    if causal:
        state = attend(state, queries, k, v, head, 0, row, scale, False, tm, tn)
        state = attend(state, queries, k, v, head, row, row + tm, scale, True, tm, tn)
    else:
        state = attend(state, queries, k, v, head, 0, length, scale, False, tm, tn)
    acc, _, total = state
    out.store([head + row, 0], (acc / total[:, None]).to(out.dtype))


def configurations(causal: bool) -> list[Contestant]:
    def configured(tm: int, tn: int, warps: int, stages: int) -> Contestant:
        def launch(*tensors: torch.Tensor) -> None:
            batch, heads, length, size = tensors[0].shape
            descriptors = [
                TensorDescriptor.from_tensor(x.view(-1, size), [rows, size])
                for x, rows in zip(tensors, (tm, tn, tn, tm), strict=True)
            ]
            scale = math.log2(math.e) / math.sqrt(size)
            attention_kernel[(length // tm, batch * heads)](
                *descriptors,
                length,
                scale,
                causal,
                size,
                tm,
                tn,
                num_warps=warps,
                num_stages=stages,
            )

        return launch

    shapes = ((128, 128, 8), (128, 64, 8), (128, 64, 4), (64, 64, 4), (256, 64, 16))
    return [configured(*shape, stages) for shape, stages in itertools.product(shapes, (2, 3, 4))]
