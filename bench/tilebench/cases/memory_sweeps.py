"""Sweeps of the programs that memory limits. They have no targets."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Contestant, Peers, Sized, each, in_f32, sized
from ..inputs import F16, F32, arrays
from ..ours import Ours

Shapes = Sequence[tuple[int, ...]]


def sweep(
    shapes: Shapes,
    eager: Callable[..., Tensor],
    ours: Mapping[str, Ours],
    rivals: Callable[[], Peers],
    dtype: torch.dtype = F16,
) -> Case:
    """`eager` takes the inputs, which are all but the last of `shapes`."""
    reference = in_f32(lambda *tensors: eager(*tensors[:-1]))
    return Case(arrays(*shapes, dtype=dtype), [-1], reference, ours, rivals, 2e-3)


def into(function: Callable[..., Tensor], *arguments: int) -> Contestant:
    return lambda *tensors: function(*tensors[:-1], *arguments, out=tensors[-1])


def tiled(operation: str, *configurations: Sequence[int]) -> list[Contestant]:
    return each(partial(peers.elementwise.tiled, operation), configurations)


def both(ours: Ours) -> dict[str, Ours]:
    return {"tilejit": ours, "one tile a block": ours.using(regroup=False)}


def add(
    *shape: int, ours: Mapping[str, Ours], dtype: torch.dtype = F16, strided: bool = False
) -> Case:
    def rivals() -> Peers:
        flat = each(peers.elementwise.add, ((1024, 4), (1024, 8), (2048, 4), (2048, 8), (4096, 8)))
        return {
            "pytorch": into(torch.add),
            "triton": tiled("add", (2048, 1, 4), (2048, 1, 8)) if strided else flat,
        }

    return sweep([shape] * 3, torch.add, ours, rivals, dtype)


def row_sum(m: int, k: int, tile: int) -> Case:
    long_rows = (1024, 4), (2048, 4), (2048, 8), (4096, 8), (8192, 8), (8192, 16)
    return sweep(
        [(m, k), (m,)],
        partial(torch.sum, dim=1),
        both(Ours("plain_row_sum", tile)),
        lambda: {
            "pytorch": into(torch.sum, 1),
            "triton": each(peers.rows.row_sum, [(64, 1)] if k < 64 else long_rows),
        },
    )


def copy(m: int, n: int) -> Case:
    ours = Ours("copy", 64, n)
    return sweep(
        [(m, n)] * 2,
        torch.clone,
        {**both(ours), "no hints": ours.using(hints=False)},
        lambda: {
            "pytorch": lambda x, out: out.copy_(x),
            "triton": tiled("copy", (64, n, 0), (64, n, 4 if n <= 256 else 16)),
        },
    )


def diagonal_scale(n: int) -> Case:
    ours = {
        "tilejit": (0, 4, 256),
        "block": (0, 32, 32),
        "wrapped line": (256, 32, 32),
        "line": (n, 32, 32),
    }
    triton = (4, 256, 4), (1, 1024, 4), (1, 1024, 8), (32, 32, 4), (8, 256, 8)
    return sweep(
        [(n, n), (n,), (n, n)],
        torch.mul,
        {who: Ours("diagonal_scale", *numbers) for who, numbers in ours.items()},
        lambda: {"pytorch": into(torch.mul), "triton": tiled("scale", *triton)},
        F32,
    )


def by_rows(m: int, n: int, name: str, warps: Sequence[int], dtype: torch.dtype = F16) -> Case:
    operations: dict[str, tuple[int, Callable[..., Tensor]]] = {
        "softmax": (0, lambda x: torch.softmax(x, 1)),
        "row_cumsum": (0, lambda x: torch.cumsum(x, 1)),
        "rms_norm": (1, lambda x, w: functional.rms_norm(x, (n,), w, 1e-5)),
        "layer_norm": (2, lambda x, w, b: functional.layer_norm(x, (n,), w, b)),
    }
    vectors, eager = operations[name]
    return sweep(
        [(m, n), *[(n,)] * vectors, (m, n)],
        eager,
        {"tilejit": Ours(name)},
        lambda: {
            "pytorch": lambda *tensors: eager(*tensors[:-1]),
            "triton": each(peers.rows.by_rows, [(name, w) for w in warps]),
        },
        dtype,
    )


def transpose(n: int) -> Case:
    triton = (64, 64, 4), (64, 64, 8), (128, 64, 8), (64, 128, 8), (128, 128, 8)
    return sweep(
        [(n, n)] * 2,
        torch.t,
        {"tilejit": Ours("transpose")},
        lambda: {"pytorch": lambda x, out: out.copy_(x.t()), "triton": tiled("transpose", *triton)},
    )


def every_tile(size: int, name: str, bits: int) -> Case:
    """All the shapes of tile that hold 2^bits elements."""
    shapes = [(1 << rows, 1 << bits - rows) for rows in range(bits + 1)]
    count, eager = (3, torch.add) if name == "add" else (2, torch.t)
    return sweep(
        [(size, size)] * count,
        eager,
        {f"tilejit {m}x{n}": Ours(name, m, n) for m, n in shapes},
        lambda: {f"triton {m}x{n}": tiled(name, (m, n, 0)) for m, n in shapes},
    )


def cases() -> Iterator[Sized]:
    yield sized("add f32 2^26", add, [1 << 26], [3000], ours={"tilejit": Ours("add")}, dtype=F32)
    for axes, name in enumerate(("inner", "outer")):
        ours = both(Ours("add_4d", axes))
        yield sized(
            f"add_4d {name}", add, (16, 128, 16, 128), (3, 5, 4, 8), ours=ours, strided=axes
        )
    for m, k, tile in (
        (8192, 8192, 2048),
        (8192, 5001, 1024),
        (1 << 20, 50, 64),
        (16, 1 << 22, 65536),
    ):
        yield sized(f"row_sum {m}x{k}", row_sum, (m, k), (5, 50), tile=tile)
    for n in (16 << i for i in range(8)):
        yield sized(f"copy 2048x{n}", copy, (2048, n), (70, 16))
    yield sized("diagonal_scale f32 8192", diagonal_scale, [8192], [40])
    for n in (32, 128, 512, 2048, 4096, 16384, 32768, 65536, 131072):
        m = min((1 << 26) // n, 1 << 20)
        warps = [4, 8, 16] if n == 4096 else [min(max(n // 512, 1), 32)] if n <= 32768 else []
        yield sized(f"softmax {m}x{n}", by_rows, (m, n), (5, 50), name="softmax", warps=warps)
    for name in ("layer_norm", "rms_norm"):
        yield sized(
            f"{name} 16384x4096", by_rows, (16384, 4096), (5, 50), name=name, warps=(4, 8, 16)
        )
    yield sized(
        "row_cumsum f32 8192",
        by_rows,
        (8192, 8192),
        (5, 50),
        name="row_cumsum",
        warps=(4, 8, 16, 32),
        dtype=F32,
    )
    yield sized("transpose 8192", transpose, [8192], [40])
    for name, bits in itertools.product(("add", "transpose"), range(4, 17)):
        yield sized(f"tiles {name} {1 << bits}", every_tile, [8192], [8], name=name, bits=bits)
