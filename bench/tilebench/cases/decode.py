"""Attention of one new token over a paged cache."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from .. import peers
from ..case import Case, Sized, each, sized
from ..inputs import BF16, E4M3, Tensors, arrays, cdiv, listed, place, random, shuffled
from ..ours import Ours, tiles
from .attention import CUDNN, FLASH, sdpa


def paged(
    b: int, length: int, heads: int, kv: int, splits: Sequence[int], held: torch.dtype, d: int = 128
) -> Case:
    pages, (few, some, many) = cdiv(length, 16), splits

    def make() -> Tensors:
        """The last two are the caches without pages, for the reference and for PyTorch."""
        caches = [random(b * pages, 16, kv, d, dtype=held) for _ in range(2)]
        table = shuffled(b * pages).view(b, pages)
        flat = [
            x.to(BF16)[table.long()].flatten(1, 2)[:, :length].transpose(1, 2).contiguous()
            for x in caches
            if place.filled
        ]
        q, out = arrays((b, heads, d), (b, heads, d), dtype=BF16)()
        return q, *caches, table, listed([length] * b), out, *flat

    def reference(q: Tensor, *rest: Tensor) -> Tensor:
        scores = q.float().view(b, kv, -1, d) @ rest[-2].float().mT * d**-0.5
        return (scores.softmax(3) @ rest[-1].float()).view(b, heads, d)

    def unpaged(backend: SDPBackend, q: Tensor, *rest: Tensor) -> Tensor:
        return sdpa(backend, False, q[:, :, None], *rest[-2:], grouped=True)

    ours = {
        "page": [Ours("paged", 0, 16, s) for s in splits],
        "page-unsliced": [Ours("paged", 2, 16, s) for s in splits],
        "gather": tiles("paged", (1, 64, some), (1, 32, many), (1, 128, few), (1, 64, few)),
        "cat": tiles("paged", (0, 64, few), (0, 64, some)),
        "gather-4warps": [Ours("paged", 1, 64, some, warps=4)],
        "ready": [Ours("paged_decode")],
    }
    triton = [(64, some, 4, 3), (64, few, 4, 3), (128, few, 4, 2), (32, many, 2, 3)]
    return Case(
        make,
        [5],
        reference,
        ours,
        lambda: {
            "triton": each(peers.decode.paged, triton),
            "unpaged-sdpa": each(unpaged, [(CUDNN,), (FLASH,)]),
        },
        1e-2,
    )


def mla(b: int, length: int, heads: int) -> Case:
    pages = cdiv(length, 64)

    def make() -> Tensors:
        q, cache, out = arrays((b, heads, 576), (b * pages, 64, 576), (b, heads, 512), dtype=BF16)()
        return q, cache, shuffled(b * pages).view(b, pages), listed([length] * b), out

    def reference(q: Tensor, cache: Tensor, table: Tensor, *_: Tensor) -> Tensor:
        kv = cache[table.long()].flatten(1, 2)[:, :length].float()
        return (q.float() @ kv.mT / 24).softmax(2) @ kv[..., :512]

    if heads > 16:
        shapes, warps = [(64, 64, 2), (64, 32, 2), (32, 64, 1), (16, 32, 1)], [8]
        narrow = [(64, 32, 1, 256), (64, 64, 1, 256)]
        triton = [(64, 64, 2, 8, 2), (64, 32, 2, 8, 3), (32, 64, 1, 8, 2)]
    else:
        shapes, warps = [(16, 64, 4), (16, 32, 4), (16, 32, 8), (16, 16, 8)], [4, 8]
        narrow = [(16, 32, 2, 256), (16, 16, 2, 128)]
        triton = [(16, 64, 4, 4, 3), (16, 32, 8, 4, 3), (16, 64, 4, 8, 2)]
    ours = {
        "default": [Ours("mla", *tile, 512) for tile in shapes],
        "warps": [Ours("mla", *shapes[1], 512, warps=w) for w in warps],
        "columns-split": tiles("mla", *narrow),
        "ready": [Ours("latent_decode")],
    }
    return Case(
        make, [4], reference, ours, lambda: {"triton": each(peers.decode.mla, triton)}, 1e-2
    )


def cases() -> Iterator[Sized]:
    for name, b, length, splits, held in (
        ("32x4k", 32, 4096, (2, 4, 8), BF16),
        ("1x32k", 1, 32768, (32, 64, 128), BF16),
        ("fp8kv-32x4k", 32, 4096, (2, 4, 8), E4M3),
    ):
        full, small = (b, length, 32, 8, splits), (2, 150, 8, 2, (2, 2, 4))
        yield sized(f"paged-decode-{name}", paged, full, small, held=held)
    for heads in (128, 16):
        yield sized(
            f"mla-decode-32x4k-{heads}heads", mla, (32, 4096, heads), (1, 150, min(heads, 64))
        )
