"""Products with narrow weights, and the step that narrows."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from .. import peers
from ..case import Case, Peers, Sized, each, inductor, sized
from ..inputs import (
    BF16,
    E4M3,
    F32,
    I32,
    Tensors,
    computed,
    empty,
    integers,
    place,
    random,
    round_up,
    uniform,
)
from ..ours import Ours
from .layers import linear

Choices = Sequence[Sequence[int]]


def nibbles(w: Tensor) -> Tensor:
    return ((w[:, :, None] >> torch.arange(0, 32, 4, device=w.device, dtype=I32)) & 15).flatten(1)


def unpacked(w: Tensor, scales: Tensor) -> Tensor:
    return (nibbles(w) - 8).float() * scales.float().repeat_interleave(128, 1)


def four_bit_operands(m: int, n: int, k: int) -> Tensors:
    w, scales = integers(-(2**31), 2**31, n, k // 8), random(k // 128, n, dtype=BF16, scale=0.2).T
    return random(m, k, dtype=BF16, scale=k**-0.5), w, scales, empty(m, n, dtype=BF16)


def w4a16(m: int, n: int, k: int, shapes: Choices) -> Case:
    def make() -> Tensors:
        _, w, scales, _ = tensors = four_bit_operands(m, n, k)
        if not place.is_gpu:
            return tensors
        q = nibbles(w)
        packed = torch._convert_weight_to_int4pack((q[:, ::2] << 4 | q[:, 1::2]).to(torch.uint8), 8)
        return *tensors, packed, torch.stack([scales.T, torch.zeros_like(scales.T)], 2).contiguous()

    def rivals() -> Peers:
        triton = [(*tile, how, 4 if m <= 16 else 8, 3) for tile in shapes[:2] for how in (0, 1)]
        return {
            "triton": each(peers.quantised.w4a16, triton),
            "int4pack": lambda x, *t: torch._weight_int4pack_mm(x, t[-2], 128, t[-1]),
            "unpack+cublas": inductor(lambda x, w, s, *_: x @ unpacked(w, s).to(BF16).T)
            if m > 16
            else [],
        }

    ours = {
        who: [Ours("w4a16", *tile, how, by_f32) for tile in shapes for how in (0, 1)]
        for by_f32, who in enumerate(["plain", "by-f32"])
    }
    if m == 1:
        ours["sum"] = [Ours("w4a16", 1, *tile, 2, 0) for tile in ((16, 1), (32, 4), (8, 1))]
    return Case(make, [3], lambda x, w, s, *_: linear(x, unpacked(w, s)), ours, rivals, 1e-2)


def w8a16(m: int, n: int, k: int) -> Case:
    def make() -> Tensors:
        w, x = random(n, k, dtype=E4M3), random(m, k, dtype=BF16, scale=k**-0.5)
        return x, w, empty(m, n, dtype=BF16), computed(lambda: w, n, k, dtype=BF16)

    shapes = (16, 32, 128), (16, 64, 128), (16, 32, 256), (16, 16, 256)
    return Case(
        make,
        [2],
        linear,
        {"ours": [Ours("linear", *tile, 0) for tile in shapes]},
        lambda: {"cublas-on-bf16-weights": lambda x, w, out, wide: torch.mm(x, wide.T, out=out)},
        1e-2,
    )


def block_fp8(m: int, n: int, k: int, shapes: Choices, triton: Choices) -> Case:
    def make() -> Tensors:
        x, w = random(m, k, dtype=E4M3), random(n, k, dtype=E4M3)
        xs, ws = (uniform(*shape) * 0.1 + 0.05 for shape in ((k // 128, m), (n // 128, k // 128)))
        return x, w, xs.T, ws, empty(m, n, dtype=BF16)

    def reference(x: Tensor, w: Tensor, xs: Tensor, ws: Tensor, _: Tensor) -> Tensor:
        ws = ws.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return linear(x.float() * xs.repeat_interleave(128, 1), w.float() * ws)

    def cublas(x: Tensor, w: Tensor, xs: Tensor, ws: Tensor, out: Tensor) -> Tensor:
        return torch._scaled_mm(x, w.T, xs, ws.T, out_dtype=out.dtype)

    return Case(
        make,
        [4],
        reference,
        {
            who: [Ours("block_fp8", *tile, fused) for tile in shapes]
            for fused, who in enumerate(["plain", "fma"])
        },
        lambda: {"triton": each(peers.quantised.block_fp8, triton), "cublas": cublas},
        1e-2,
    )


def quantise(m: int, n: int, group: int, triton: Choices) -> Case:
    """One scale for each `group` columns, or for the row if that is 0."""
    width, parts = group or round_up(n), n // (group or n)

    def reference(x: Tensor, *_: Tensor) -> Tensors:
        y = x.float().view(m, parts, -1)
        scale = y.abs().amax(2, keepdim=True) / 448
        return (y / scale).to(E4M3).float(), scale

    return Case(
        lambda: (random(m, n, dtype=BF16), empty(m, n, dtype=E4M3), empty(m, parts, dtype=F32)),
        [1, 2],
        reference,
        {
            who: [Ours("quantise", tm, width, inverse) for tm in ((1, 16) if group else (1,))]
            for inverse, who in enumerate(["divide", "inverse"])
        },
        lambda: {"triton": each(partial(peers.quantised.quantise, width), triton)},
        1e-2,
    )


def cases() -> Iterator[Sized]:
    few, many = (
        [(16, 64, 4), (16, 32, 1), (16, 128, 4), (16, 64, 1)],
        [(128, 128, 1), (256, 128, 1), (128, 64, 1)],
    )
    for m, shapes in ((1, few), (16, few), (512, many)):
        yield sized(
            f"w4a16-{m}x14336x4096", w4a16, (m, 14336, 4096), (min(m, 20), 256, 512), shapes=shapes
        )
    yield sized("w8a16-16x14336x4096", w8a16, (16, 14336, 4096), (16, 70, 520))
    for m, ours, triton in (
        (
            4096,
            [(128, 128), (64, 128), (256, 128)],
            [(128, 128, 8, 4), (64, 128, 4, 4), (128, 128, 4, 3)],
        ),
        (64, [(64, 32), (64, 64), (64, 128)], [(64, 32, 4, 5), (64, 64, 4, 5)]),
    ):
        name = f"block-fp8-{m}x4096x7168"
        yield sized(name, block_fp8, (m, 4096, 7168), (128, 256, 256), shapes=ours, triton=triton)
    for scope, group, choices in (
        ("token", 0, [(1, 8), (1, 16)]),
        ("group128", 128, [(16, 4), (32, 4)]),
    ):
        name = f"quantise-fp8-{scope}-8192x7168"
        yield sized(name, quantise, (8192, 7168), (32, 384), group=group, triton=choices)
