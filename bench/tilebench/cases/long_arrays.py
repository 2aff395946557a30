"""Reductions and scans of one array, over the whole grid."""

from collections.abc import Iterator
from functools import partial

import torch

from .. import peers
from ..case import Case, Sized, sized
from ..inputs import F32, F64, I32, arrays, empty, integers, random, uniform
from ..ours import tiles


def total(n: int) -> Case:
    return Case(
        lambda: (uniform(n), empty(1, dtype=F32)),
        [1],
        lambda x, _: x.sum(dtype=F64),
        {
            "two-kernels": tiles("sum_two_kernels", 4096, 16384),
            "atomic": tiles("sum_atomic", 4096, 16384),
        },
        lambda: {"torch": lambda x, _: x.sum()},
        1e-4,
        unordered=["atomic"],
    )


def argmax(n: int) -> Case:
    return Case(
        lambda: (random(n, dtype=F32), empty(1, dtype=I32)),
        [1],
        lambda x, _: x.argmax(),
        {"ours": tiles("argmax_two_kernels", 4096, 16384)},
        lambda: {"torch": lambda x, _: x.argmax()},
        0,
    )


def cumsum(n: int) -> Case:
    return Case(
        arrays((n,), (n,), dtype=F32),
        [1],
        lambda x, _: x.cumsum(0, dtype=F64),
        {
            "three-kernels": tiles("cumsum_three_kernels", 4096, 8192, 16384),
            "look-back": tiles("cumsum_look_back", 8192, 16384, 32768),
        },
        lambda: {"cub": lambda x, out: torch.cumsum(x, 0, out=out)},
        1e-4,
        unordered=["look-back"],
    )


def histogram(n: int, blocks: int) -> Case:
    return Case(
        lambda: (integers(0, 256, n), empty(256, dtype=I32)),
        [1],
        lambda x, _: torch.bincount(x, minlength=256),
        {
            "plain": tiles("histogram_plain", (4096, blocks), (8192, blocks)),
            "atomic": tiles("histogram_atomic", (4096, 64), (4096, 1024)),
            "compare": tiles("histogram_compare", (64, blocks), (128, 2 * blocks)),
            "mma": tiles("histogram_mma", (256, 4 * blocks), (1024, blocks)),
        },
        lambda: {
            "torch": lambda x, _: torch.histc(x, 256, 0, 256),
            "triton": partial(peers.numerics.histogram, blocks),
        },
        0,
    )


def cases() -> Iterator[Sized]:
    for name, maker in (("sum", total), ("argmax", argmax), ("cumsum", cumsum)):
        yield sized(f"{name}-2^27", maker, [1 << 27], [40000])
    yield sized("histogram-2^26", histogram, (1 << 26, 1056), (3000, 3))
