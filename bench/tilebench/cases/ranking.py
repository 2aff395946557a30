"""Sorting and selecting."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .. import peers
from ..case import Case, Sized, each, sized
from ..inputs import F32, I32, Tensors, arrays, empty, random, uniform
from ..ours import Ours, tiles


def sort(m: int, n: int) -> Case:
    def eager(x: Tensor, _: Tensor) -> Tensor:
        return x.sort(1).values

    return Case(
        arrays((m, n), (m, n), dtype=F32),
        [1],
        eager,
        {"ours": Ours("sort_rows", 1)},
        lambda: {"torch": eager, "triton": peers.numerics.sort},
        0,
    )


def top_k(m: int, n: int) -> Case:
    def eager(x: Tensor, *_: Tensor) -> Tensors:
        return tuple(x.topk(50))

    return Case(
        lambda: (random(m, n, dtype=F32), empty(m, 50, dtype=F32), empty(m, 50, dtype=I32)),
        [1, 2],
        eager,
        {"ours": tiles("top_k", 2048, 1024, 4096, 8192)},
        lambda: {"torch": eager},
        5e-2,
    )


def top_p(m: int, n: int) -> Case:
    def eager(logits: Tensor, uniforms: Tensor, _: Tensor) -> Tensor:
        weights = logits.softmax(1)
        falling = weights.sort(1, descending=True).values
        cut = torch.searchsorted(falling.cumsum(1), torch.full_like(uniforms, 0.9)[:, None])
        sums = weights.where(weights >= falling.gather(1, cut), 0).cumsum(1)
        return torch.searchsorted(sums, uniforms[:, None] * sums[:, -1:], right=True)[:, 0]

    return Case(
        lambda: (random(m, n, dtype=F32), uniform(m, dtype=F32), empty(m, dtype=I32)),
        [2],
        eager,
        {"ready": Ours("top_p", 90)},
        lambda: {"torch": eager},
    )


def greedy(m: int, n: int) -> Case:
    return Case(
        lambda: (random(m, n, dtype=F32), empty(m, dtype=I32)),
        [1],
        lambda x, _: x.argmax(1),
        {"ours": Ours("greedy")},
        lambda: {"torch": lambda x, _: x.argmax(1)},
        1e-2,
    )


def kmeans(n: int, k: int, d: int) -> Case:
    def make() -> Tensors:
        centres = random(k, d)
        return random(n, d), centres, centres.float().square().sum(1), empty(n, dtype=I32)

    def reference(x: Tensor, centres: Tensor, norms: Tensor, _: Tensor) -> Tensor:
        distances = (norms - 2 * part.float() @ centres.float().T for part in x.split(1 << 17))
        return torch.cat([part.argmin(1) for part in distances])

    return Case(
        make,
        [3],
        reference,
        {
            "ours": tiles("kmeans", (128, 128), (128, 64), (64, 128), (256, 64)),
            "two-stages": tiles("kmeans", (64, 64), (64, 128), (128, 64), stages=2),
            "pairs": tiles("kmeans_pairs", (128, 128), (256, 64), (256, 128)),
        },
        lambda: {
            "triton": each(peers.products.kmeans, [(128, 128, 8), (128, 64, 4), (64, 128, 4)])
        },
    )


def cases() -> Iterator[Sized]:
    yield sized("sort-8192x2048", sort, (8192, 2048), (2, 2048))
    yield sized("topk-50-of-32x151936", top_k, (32, 151936), (2, 5000))
    yield sized("top-p-32x151936", top_p, (32, 151936), (2, 5000))
    yield sized("greedy-32x151936", greedy, (32, 151936), (2, 5000))
    yield sized("kmeans-2^20x1024x128", kmeans, (1 << 20, 1024, 128), (70, 150, 32))
