"""Convolutions and stencils."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Sized, each, in_f32, sized, type_name
from ..inputs import BF16, F16, F32, F64, arrays, empty, random
from ..ours import Ours, tiles


def conv3x3(n: int, h: int, c: int) -> Case:
    def cudnn(x: Tensor, w: Tensor, _: Tensor) -> Tensor:
        torch.backends.cudnn.benchmark = x.dtype == F16
        try:
            y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1)
        finally:
            torch.backends.cudnn.benchmark = False
        return y.permute(0, 2, 3, 1)

    wide = max(c, 128)
    windows = (2, 8, 8, 128, 64), (4, 8, 8, 128, 64), (1, 8, 16, wide, 64), (32, 2, 2, wide, 64)
    return Case(
        lambda: (random(n, h, h, c), random(c, 3, 3, c, scale=0.03), empty(n, h, h, c)),
        [2],
        in_f32(cudnn),
        {
            "window": tiles("conv_window", *windows),
            "gather": tiles("conv_gather", (128, 128, 64), (256, 128, 64), (64, 128, 64)),
        },
        lambda: {
            "cudnn": cudnn,
            "triton": each(peers.convolutions.conv3x3, [(128, 128, 4), (256, 128, 8)]),
        },
    )


def conv1d(b: int, d: int, length: int, channels_last: bool) -> Case:
    def signal() -> Tensor:
        return (
            random(b, length, d, dtype=BF16).mT
            if channels_last
            else random(b, d, length, dtype=BF16)
        )

    def eager(x: Tensor, w: Tensor, _: Tensor) -> Tensor:
        return functional.silu(functional.conv1d(x, w[:, None], padding=3, groups=d)[..., :length])

    shapes = [(128, 16), (64, 64), (256, 8)] if channels_last else [(1, 1024), (4, 256), (2, 2048)]
    return Case(
        lambda: (signal(), random(d, 4, dtype=BF16), signal()),
        [2],
        in_f32(eager),
        {
            who: [Ours("conv1d", *tile, approx) for tile in shapes]
            for approx, who in enumerate(["ours", "approx"])
        },
        lambda: {"torch": eager, "triton": each(peers.convolutions.conv1d, shapes)},
    )


def stencil(n: int, rank: int, dtype: torch.dtype) -> Case:
    def reference(u: Tensor, _: Tensor) -> Tensor:
        padded, inner = functional.pad(u, (1, 1) * rank), (slice(1, -1),) * rank
        around = sum(padded.roll(by, axis)[inner] for axis in range(rank) for by in (-1, 1))
        return (1 - rank / 4) * u + around / 8

    flat, deep = [(1, 1, 1024), (1, 8, 128), (1, 32, 64)], [(1, 8, 128), (4, 4, 64), (2, 4, 128)]
    shapes = flat if rank == 2 else deep
    ours = [Ours(f"stencil_{rank}d", *tile[-rank:]) for tile in shapes]
    return Case(
        arrays((n,) * rank, (n,) * rank, dtype=dtype),
        [1],
        reference,
        {"ours": ours, "no-hints": ours[1].using(hints=False)},
        lambda: {"triton": each(peers.convolutions.stencil, shapes)},
        1e-6,
    )


def cases() -> Iterator[Sized]:
    for n, h, c in ((64, 56, 128), (256, 14, 256)):
        yield sized(f"conv3x3-{n}x{h}^2x{c}", conv3x3, (n, h, c), (2, 7, 16))
    for last in (False, True):
        name = "conv1d-8x4096x2048" + "-channels-last" * last
        yield sized(name, conv1d, (8, 4096, 2048), (2, 10, 50), channels_last=last)
    for rank, n, dtype in ((2, 8192, F32), (3, 512, F32), (3, 384, F64)):
        yield sized(
            f"stencil-{n}^{rank}-{type_name(dtype)}", stencil, [n], [13], rank=rank, dtype=dtype
        )
