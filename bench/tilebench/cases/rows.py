"""Reductions, scans and normalisations along one axis of a matrix."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Peers, Sized, each, in_f32, inductor, sized
from ..inputs import BF16, F32, Tensors, arrays, empty, round_up
from ..ours import Ours, tiles


def row_sum(m: int, k: int, tile: int) -> Case:
    def rivals() -> Peers:
        triton = [(tile, 1 if tile == 64 else 8)] if m > 16 else []
        return {
            "torch": lambda x, out: torch.sum(x, 1, out=out),
            "triton": each(peers.rows.row_sum, triton),
        }

    ours = {"ready": Ours("row_sum"), "plain": Ours("plain_row_sum", tile)}
    return Case(arrays((m, k), (m,)), [1], lambda x, _: x.float().sum(1), ours, rivals)


def column_sum(m: int, k: int) -> Case:
    return Case(
        arrays((m, k), (k,)),
        [1],
        lambda x, _: x.float().sum(0),
        {
            "best": tiles("plain_column_sum", (256, 32), (1024, 8), (512, 64)),
            "64x64": Ours("plain_column_sum", 64, 64),
        },
        lambda: {"torch": lambda x, out: torch.sum(x, 0, out=out)},
    )


def row_max(m: int, k: int) -> Case:
    return Case(
        arrays((m, k), (m,)),
        [1],
        lambda x, _: x.amax(1),
        {"plain": Ours("plain_row_max", 32)},
        lambda: {
            "torch": lambda x, out: torch.amax(x, 1, out=out),
            "inductor": inductor(lambda x, _: x.amax(1)),
        },
    )


def cumsum(n: int) -> Case:
    def eager(x: Tensor, _: Tensor) -> Tensor:
        return x.cumsum(1)

    return Case(
        arrays((n, n), (n, n), dtype=F32),
        [1],
        eager,
        {"ours": Ours("row_cumsum")},
        lambda: {"inductor": inductor(eager)},
    )


def softmax(m: int, n: int) -> Case:
    def eager(x: Tensor, _: Tensor) -> Tensor:
        return torch.softmax(x, 1)

    def rivals() -> Peers:
        triton = each(peers.rows.by_rows, [("softmax", 8)] if n == round_up(n) else [])
        return {"torch": eager, "inductor": inductor(eager), "triton": triton}

    ours = {"ready": Ours("softmax"), "plain": Ours("plain_softmax", round_up(n))}
    if n != round_up(n):
        ours["exact"] = Ours("plain_softmax", n)
    return Case(arrays((m, n), (m, n)), [1], in_f32(eager), ours, rivals)


def layer_norm(m: int, n: int) -> Case:
    def eager(x: Tensor, weight: Tensor, bias: Tensor, _: Tensor) -> Tensor:
        return functional.layer_norm(x, (n,), weight, bias)

    return Case(
        arrays((m, n), (n,), (n,), (m, n)),
        [3],
        in_f32(eager),
        {"ours": Ours("layer_norm")},
        lambda: {"torch": eager, "inductor": inductor(eager)},
    )


def rms_norm(m: int, n: int) -> Case:
    def eager(x: Tensor, weight: Tensor, _: Tensor) -> Tensor:
        return functional.rms_norm(x, (n,), weight, 1e-5)

    return Case(
        arrays((m, n), (n,), (m, n)),
        [2],
        in_f32(eager),
        {"ours": Ours("rms_norm")},
        lambda: {"torch": eager, "inductor": inductor(eager)},
    )


def add_norm(m: int, n: int) -> Case:
    def reference(x: Tensor, residual: Tensor, weight: Tensor, *_: Tensor) -> Tensors:
        total = x.float() + residual
        return total, functional.rms_norm(total, (n,), weight.float(), 1e-5)

    make = arrays((m, n), (m, n), (n,), (m, n), dtype=BF16)
    return Case(
        lambda: (*make(), empty(m, n, dtype=BF16)),
        [3, 4],
        reference,
        {"ours": Ours("add_norm")},
        lambda: {"triton": each(peers.rows.add_norm, [(8,), (16,)])},
        1e-2,
    )


def cases() -> Iterator[Sized]:
    for m, k, tile in (
        (8192, 8192, 2048),
        (8192, 5001, 2048),
        (1 << 20, 50, 64),
        (16, 1 << 22, 8192),
        (1, 1 << 26, 8192),
    ):
        yield sized(f"rowsum-{m}x{k}", row_sum, (m, k), (5, 50), tile=tile)
    yield sized("column-sum-65536x1000", column_sum, (65536, 1000), (70, 30))
    yield sized("rowmax-3000000x19", row_max, (3000000, 19), (9, 19))
    yield sized("cumsum", cumsum, [8192], [40])
    yield sized("softmax", softmax, (16384, 4096), (5, 50))
    for m, n in ((1024, 50257), (65536, 1100)):
        yield sized(f"softmax-{m}x{n}", softmax, (m, n), (5, 50))
    yield sized("layernorm", layer_norm, (16384, 4096), (5, 50))
    yield sized("layernorm-16384x5120", layer_norm, (16384, 5120), (5, 50))
    yield sized("rmsnorm", rms_norm, (16384, 4096), (5, 50))
    for m, n in ((8192, 5120), (32, 4096)):
        yield sized(f"add-rmsnorm-{m}x{n}", add_norm, (m, n), (3, 200))
