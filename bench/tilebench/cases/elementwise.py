"""Adds, copies and other work on each element by itself."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Sized, each, in_f32, inductor, sized
from ..inputs import BF16, F16, F32, Tensors, arrays, empty, random, shuffled
from ..ours import Ours


def add(*shape: int, dtype: torch.dtype, ours: Ours) -> Case:
    return Case(
        arrays(shape, shape, shape, dtype=dtype),
        [2],
        lambda a, b, _: a + b,
        {"ours": ours},
        lambda: {"torch": lambda a, b, out: torch.add(a, b, out=out)},
    )


def copy(m: int, n: int) -> Case:
    return Case(
        arrays((m, n), (m, n)),
        [1],
        lambda x, _: x,
        {"ours": Ours("copy", 64, n)},
        lambda: {"torch": lambda x, out: out.copy_(x), "triton": peers.elementwise.copy},
    )


def diagonal_scale(n: int) -> Case:
    return Case(
        arrays((n, n), (n,), (n, n), dtype=F32),
        [2],
        lambda a, d, _: a * d,
        {"ours": Ours("diagonal_scale", 0)},
        lambda: {"triton": peers.elementwise.scale},
    )


def transpose(n: int) -> Case:
    """The peer only copies, and so is the ceiling."""
    return Case(
        arrays((n, n), (n, n)),
        [1],
        lambda x, _: x.T,
        {"ours": Ours("transpose")},
        lambda: {"copy": lambda x, out: (out.copy_(x), x.T)[1]},
    )


def gelu(n: int) -> Case:
    def eager(x: Tensor, _: Tensor) -> Tensor:
        return functional.gelu(x, approximate="tanh")

    return Case(
        arrays((n,), (n,)),
        [1],
        in_f32(eager),
        {"plain": Ours("plain_gelu", 1024)},
        lambda: {"torch": eager, "inductor": inductor(eager)},
    )


def rope(m: int, heads: int = 32, kv: int = 8, d: int = 128) -> Case:
    def make() -> Tensors:
        inputs = random(m, heads + 2 * kv, d, dtype=BF16), shuffled(m), shuffled(m)
        caches = (empty(m // 16, 16, kv, d, dtype=BF16) for _ in range(2))
        return *inputs, random(m, d, dtype=F32), empty(m, heads, d, dtype=BF16), *caches

    def reference(
        qkv: Tensor, positions: Tensor, slots: Tensor, angles: Tensor, *_: Tensor
    ) -> Tensors:
        (c, s), (a, b) = angles[positions.long()][:, None].chunk(2, 2), qkv.float().chunk(2, 2)
        turned, back = torch.cat([a * c - b * s, b * c + a * s], 2), slots.argsort()
        return turned[:, :heads], turned[back, heads : heads + kv], qkv[back, heads + kv :]

    return Case(
        make,
        [4, 5, 6],
        reference,
        {"ours": Ours("rope")},
        lambda: {"triton": each(peers.elementwise.rope, [(4,), (8,)])},
        1e-2,
    )


def cases() -> Iterator[Sized]:
    yield sized("vecadd", add, [1 << 26], [3000], dtype=F32, ours=Ours("add"))
    for name, shape, axes in (
        ("inner", (16, 128, 16, 128), 0),
        ("outer", (16, 128, 16, 128), 1),
        ("outer-24x96x20x136", (24, 96, 20, 136), 1),
    ):
        yield sized(f"add4d-{name}", add, shape, (3, 5, 4, 8), dtype=F16, ours=Ours("add_4d", axes))
    for n in (16, 128, 2048):
        yield sized(f"copy-2048x{n}", copy, (2048, n), (70, 16))
    yield sized("diag-scale", diagonal_scale, [8192], [40])
    yield sized("transpose", transpose, [8192], [40])
    yield sized("plain-gelu", gelu, [1 << 26], [3000])
    for m in (8192, 32):
        yield sized(f"rope-kv-write-{m}", rope, [m], [16])
