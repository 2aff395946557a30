"""The cases that memory limits."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn import functional

from . import triton_memory as peer
from .ours import Ours
from .race import Case, Contestant, Tensors, random

F32 = torch.float32


def tensors(*shapes: tuple[int, ...], dtype: torch.dtype = torch.float16) -> Callable[[], Tensors]:
    return lambda: tuple(random(*shape, dtype=dtype) for shape in shapes)


def into(function: Callable[..., torch.Tensor], *arguments: int) -> Contestant:
    return lambda *t: function(*t[:-1], *arguments, out=t[-1])


def without_output(function: Callable[..., torch.Tensor]) -> Contestant:
    return lambda *t: function(*t[:-1])


def both(name: str, *numbers: int) -> dict[str, Contestant]:
    return {
        "tilejit": Ours(name, *numbers),
        "one tile a block": Ours(name, *numbers, regroup=False),
    }


def adds() -> Iterator[Case]:
    flat = [peer.add(*c) for c in ((1024, 4), (1024, 8), (2048, 4), (2048, 8), (4096, 8))]
    vectors, cubes = tensors(*[(1 << 26,)] * 3, dtype=F32), tensors(*[(16, 128, 16, 128)] * 3)
    yield Case(
        "add f32 2^26",
        vectors,
        torch.add,
        {"tilejit": Ours("add")},
        {"pytorch": into(torch.add), "triton": flat},
    )
    yield Case(
        "add_4d inner",
        cubes,
        torch.add,
        both("add_4d", 0),
        {"pytorch": into(torch.add), "triton": flat},
    )
    same_program = [peer.tiled("add", 2048, 1, warps) for warps in (4, 8)]
    yield Case(
        "add_4d outer",
        cubes,
        torch.add,
        both("add_4d", 1),
        {"pytorch": into(torch.add), "triton": same_program},
    )


def row_sums() -> Iterator[Case]:
    long_rows = ((1024, 4), (2048, 4), (2048, 8), (4096, 8), (8192, 8), (8192, 16))
    for m, k, tile in (
        (8192, 8192, 2048),
        (8192, 5001, 1024),
        (1 << 20, 50, 64),
        (16, 1 << 22, 65536),
    ):
        configurations = [peer.row_sum(*c) for c in (((64, 1),) if k < 64 else long_rows)]
        yield Case(
            f"row_sum {m}x{k}",
            tensors((m, k), (m,)),
            partial(torch.sum, dim=1),
            both("plain_row_sum", tile),
            {"pytorch": into(torch.sum, 1), "triton": configurations},
        )


def copies() -> Iterator[Case]:
    for n in (16 << i for i in range(8)):
        ours = both("copy", 64, n)
        ours["no hints"] = Ours("copy", 64, n, hints=False)
        yield Case(
            f"copy 2048x{n}",
            tensors((2048, n), (2048, n)),
            torch.clone,
            ours,
            {
                "pytorch": lambda x, out: out.copy_(x),
                "triton": [peer.tiled("copy", 64, n, w) for w in (0, 4 if n <= 256 else 16)],
            },
        )


def diagonal_scales() -> Iterator[Case]:
    n = 8192
    ours = {
        "tilejit": Ours("diagonal_scale", 4, 256, 0),
        "block": Ours("diagonal_scale", 32, 32, 0),
        "wrapped line": Ours("diagonal_scale", 32, 32, 256),
        "line": Ours("diagonal_scale", 32, 32, n),
    }
    tiles = [
        peer.tiled("scale", *c)
        for c in ((4, 256, 4), (1, 1024, 4), (1, 1024, 8), (32, 32, 4), (8, 256, 8))
    ]
    yield Case(
        "diagonal_scale f32 8192",
        tensors((n, n), (n,), (n, n), dtype=F32),
        torch.mul,
        ours,
        {"pytorch": into(torch.mul), "triton": tiles},
    )


def by_rows(
    name: str,
    make: Callable[[], Tensors],
    label: str,
    reference: Callable[..., torch.Tensor],
    warps: tuple[int, ...],
) -> Case:
    peers: dict[str, Contestant | list[Contestant]] = {
        "pytorch": without_output(reference),
        "triton": [peer.by_rows(name, w) for w in warps],
    }
    return Case(f"{name} {label}", make, reference, {"tilejit": Ours(name)}, peers)


def row_operations() -> Iterator[Case]:
    for n in (32, 128, 512, 2048, 4096, 16384, 32768, 65536, 131072):
        m = min((1 << 26) // n, 1 << 20)
        warps = (4, 8, 16) if n == 4096 else (min(max(n // 512, 1), 32),) if n <= 32768 else ()
        yield by_rows(
            "softmax", tensors((m, n), (m, n)), f"{m}x{n}", partial(torch.softmax, dim=1), warps
        )
    x, row, square = (16384, 4096), (4096,), (8192, 8192)
    yield by_rows(
        "layer_norm",
        tensors(x, row, row, x),
        "16384x4096",
        lambda x, w, b: functional.layer_norm(x, row, w, b),
        (4, 8, 16),
    )
    yield by_rows(
        "rms_norm",
        tensors(x, row, x),
        "16384x4096",
        lambda x, w: functional.rms_norm(x, row, w, 1e-5),
        (4, 8, 16),
    )
    yield by_rows(
        "row_cumsum",
        tensors(square, square, dtype=F32),
        "f32 8192",
        partial(torch.cumsum, dim=1),
        (4, 8, 16, 32),
    )
    tiles = [
        peer.tiled("transpose", *c)
        for c in ((64, 64, 4), (64, 64, 8), (128, 64, 8), (64, 128, 8), (128, 128, 8))
    ]
    yield Case(
        "transpose 8192",
        tensors(square, square),
        torch.t,
        {"tilejit": Ours("transpose")},
        {"pytorch": lambda x, out: out.copy_(x.t()), "triton": tiles},
    )


def tile_sweep() -> Iterator[Case]:
    """Every tile of 16 to 65,536 elements. A case holds all the shapes of one size."""
    square = (8192, 8192)
    for name, count, reference in (("add", 3, torch.add), ("transpose", 2, torch.t)):
        for bits in range(4, 17):
            shapes = [(1 << rows, 1 << bits - rows) for rows in range(bits + 1)]
            ours = {f"tilejit {m}x{n}": Ours(name, m, n) for m, n in shapes}
            peers = {f"triton {m}x{n}": peer.tiled(name, m, n) for m, n in shapes}
            yield Case(
                f"tiles {name} {1 << bits}", tensors(*[square] * count), reference, ours, peers
            )


def cases() -> Iterator[Case]:
    for group in (adds, row_sums, copies, diagonal_scales, row_operations, tile_sweep):
        yield from group()
