"""Many widths, tiles and shapes of three plain programs. They run only when named."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import torch
from torch.nn import functional

from .. import peers
from ..case import Case, Sized, each, in_f32, sized, times
from ..inputs import F16, arrays, round_up
from ..ours import Ours
from . import products

PRIMES = (19, 23, 29, 37, 53, 97, 151, 211, 307, 431, 769, 1543, 3079, 6151, 12289)
SIDES, DEPTHS = (16, 32, 64, 128, 256), (16, 32, 64, 128)
WIDTHS = sorted(
    {*PRIMES, 1000, 1100, 5000, 10000, 16384}
    | {(1 << bits) + 1 for bits in range(4, 14)}
    | {factor << bits for factor in (4, 5, 6) for bits in range(3, 12)}
    | {7 << bits for bits in range(2, 12, 2)}
)


def by_width(size: int, n: int, name: str) -> Case:
    """A row is one tile of its exact width. Triton rounds that up, and masks."""
    shape, is_norm = (size // n, n), name == "layer_norm"
    warps = min(max(round_up(n) // 512, 1), 32)
    return Case(
        arrays(shape, *[(n,)] * 2 * is_norm, shape),
        [-1],
        in_f32(
            lambda x, *rest: functional.layer_norm(x, (n,), *rest[:2])
            if is_norm
            else torch.softmax(x, 1)
        ),
        {"tilejit": Ours("plain_layer_norm") if is_norm else Ours("plain_softmax", n)},
        lambda: {"triton": each(peers.rows.masked_rows, [(is_norm, warps)])},
        # The driver's copy is slow unless the size is round.
        baselines={"copy": lambda x, *rest: torch.neg(x, out=rest[-1])},
    )


def by_tile(n: int, tm: int, tn: int) -> Case:
    warps = 8 if tm * tn > 128 * 64 else 4
    ours = {f"tilejit {tk}": Ours("plain_matmul", tm, tn, tk) for tk in DEPTHS}
    # Triton's three stages must fit shared memory, and its sums the registers.
    fitting = [tk for tk in DEPTHS if (tm + tn) * tk < 38000 and tm * tn <= 128 * 256]
    return replace(
        products.matmul(n, n, n, ours),
        peers=lambda: {
            f"triton {tk}": each(peers.products.gemm, [(tm, tn, tk, warps)]) for tk in fitting
        },
    )


def all_tiles(n: int, sides: Sequence[int]) -> Case:
    """In one race, since the clock follows the neighbours, and Triton's slow tiles let it rise."""
    shapes = itertools.product(sides, sides, DEPTHS)
    return products.matmul(n, n, n, {times(*x): Ours("plain_matmul", *x) for x in shapes})


def by_shape(m: int, n: int, k: int, order: str) -> Case:
    case = products.matmul(m, n, k, {"tilejit": Ours("plain_matmul", 64, 64, 32)})
    return replace(case, make=products.operands(m, n, k, F16, order), flops=2 * m * n * k)


def cases() -> Iterator[Sized]:
    for name, n in itertools.product(("softmax", "layer_norm"), WIDTHS):
        yield sized(f"widths {name} {n}", by_width, [1 << 25, n], [3 * n, n], name=name)
    for tm, tn in itertools.product(SIDES, repeat=2):
        yield sized(f"tiles matmul {tm}x{tn}", by_tile, [4096], [40], tm=tm, tn=tn)
    yield sized("tiles together", all_tiles, [4096, SIDES], [40, [16]])

    dice = Random(int(os.environ.get("TILEJIT_BENCH_SEED", "1")))

    def draw(least: int, most: int, step: int) -> int:
        return round(math.exp(dice.uniform(math.log(least), math.log(most))) / step) * step

    for order in ("NN", "NT") * 50:
        shape = draw(1, 16384, 1), draw(256, 32768, 8), draw(256, 32768, 8)
        yield sized(f"shapes {order} {times(*shape)}", by_shape, shape, (33, 40, 72), order=order)
