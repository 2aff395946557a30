"""Ours and the peers, both held to the instructions of Turing or of Ampere."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .. import peers
from ..case import Case, Sized, sized
from ..ours import Ours
from . import attention, products


def matmul(n: int, sm: int) -> Case:
    case = products.matmul(n, n, n, {"ready": Ours("matmul", as_sm=sm)})
    return replace(case, peers=lambda: {"cutlass": peers.dual.cutlass(sm)})


def dual(n: int, sm: int) -> Case:
    ours = {"ready": Ours("dual_gemm", as_sm=sm)}
    return replace(products.dual(n), ours=ours, peers=lambda: {"cutlass": peers.dual.cutlass(sm)})


def forward(*shape: int, sm: int) -> Case:
    case = attention.forward(*shape, causal=False)
    plain = [
        Ours("plain_attention", 0, *tile, as_sm=sm) for tile in ((128, 128), (128, 64), (64, 64))
    ]
    flash = partial(attention.sdpa, attention.FLASH, False)
    return replace(case, ours={"plain": plain}, peers=lambda: {"flash": flash})


def prefetch(*shape: int) -> Case:
    """Against the same kernel with each trip's loads left in that trip."""
    ours = Ours("plain_attention", 0, 128, 64, as_sm=75, keeps_tile=1, fast_math=1)
    return replace(
        attention.forward(*shape, causal=False),
        ours={"plain": ours},
        peers=lambda: {"no prefetch": ours.using(stages=1)},
    )


def cases() -> Iterator[Sized]:
    for sm in (75, 80):
        yield sized(f"matmul-4096-as-sm{sm}", matmul, [4096], [40], sm=sm)
        for n in (512, 1024, 2048, 4096):
            yield sized(f"dual-{n}-as-sm{sm}", dual, [n], [40], sm=sm)
    yield sized("prefetch-as-sm75", prefetch, (4, 16, 4096, 128), (1, 2, 130, 64))
    yield sized("attention-as-sm80", forward, (4, 16, 4096, 128), (1, 2, 130, 64), sm=80)
