"""The FFT, sparse products, N bodies and recurrences."""

import math
import warnings
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from .. import peers
from ..case import Case, Sized, each, sized
from ..inputs import BF16, F32, F64, Tensors, arrays, empty, integers, place, random, uniform
from ..ours import Ours, tiles

warnings.filterwarnings("ignore", "Sparse")


def fft(batch: int, n: int) -> Case:
    def make() -> Tensors:
        stages = [
            torch.arange(1 << s, dtype=F64) * (-math.pi / (1 << s))
            for s in range(n.bit_length() - 1)
        ]
        angles = torch.cat([torch.zeros(1), *stages])
        twiddles = torch.stack([angles.cos(), angles.sin()], 1).to(place.device, F32)
        return random(batch, n, 2, dtype=F32), twiddles, empty(batch, n, 2, dtype=F32)

    def cufft(x: Tensor, *_: Tensor) -> Tensor:
        return torch.view_as_real(torch.fft.fft(torch.view_as_complex(x)))

    ours = {
        "ours": [*tiles("fft", 1, 2, 4), Ours("fft", 1, warps=1)],
        "by-sums": [Ours("fft_by_sums", 1), *(Ours("fft_by_sums", 1, warps=w) for w in (1, 2))],
    }
    return Case(make, [2], cufft, ours, lambda: {"cufft": cufft}, 1e-5)


def spmv(n: int) -> Case:
    saved = {}

    def make() -> Tensors:
        if not place.filled:
            entries = integers(0, n, 32 * n + 1), uniform(32 * n + 1)
            return integers(0, n, n + 1), *entries, uniform(n), uniform(n)
        lengths = integers(8, 57, n)
        starts, rows = (
            functional.pad(lengths.cumsum(0), (1, 0)).int(),
            torch.repeat_interleave(lengths),
        )
        along = torch.arange(len(rows), device=place.device) - starts[rows]
        columns = ((rows + along * 8 + integers(0, 8, len(rows))) % n).int()
        values = random(len(rows), dtype=F32)
        if place.is_gpu:
            saved[starts.data_ptr()] = torch.sparse_csr_tensor(
                starts, columns, values, (n, n), check_invariants=False
            )
        return starts, columns, values, random(n, dtype=F32), empty(n, dtype=F32)

    def reference(starts: Tensor, columns: Tensor, values: Tensor, x: Tensor, y: Tensor) -> Tensor:
        rows = torch.repeat_interleave(starts.diff())
        return torch.zeros_like(y).index_add_(0, rows, values * x[columns])

    shapes = (16, 32), (32, 16), (64, 8)
    return Case(
        make,
        [4],
        reference,
        {"row-a-block": tiles("spmv_row", 32, 64), "rows": tiles("spmv_rows", *shapes)},
        lambda: {
            "cusparse": lambda starts, c, v, x, y: torch.mv(saved[starts.data_ptr()], x),
            "triton": each(peers.numerics.spmv, shapes),
        },
        1e-5,
    )


def nbody(n: int) -> Case:
    def reference(bodies: Tensor, _: Tensor) -> Tensor:
        parts = []
        for mine in bodies[:3].split(2048, 1):
            d = bodies[:3, None, :] - mine[:, :, None]
            parts.append((d * bodies[3] * (d.square().sum(0) + 0.01) ** -1.5).sum(2))
        return torch.cat(parts, 1)

    shapes = (64, 32), (128, 16), (32, 64)
    return Case(
        lambda: (uniform(4, n), empty(3, n, dtype=F32)),
        [1],
        reference,
        {
            who: [Ours("nbody", *tile, spelled) for tile in shapes]
            for spelled, who in enumerate(["natural", "fma-approx"])
        },
        lambda: {"triton": each(peers.numerics.nbody, shapes)},
        1e-4,
    )


def stepped(a: Tensor, b: Tensor, *_: Tensor) -> Tensor:
    """h[t] = a[t] h[t - 1] + b[t], along the last axis."""
    a, b, by = a.clone(), b.clone(), 1
    while by < a.shape[-1]:
        b[..., by:] += a[..., by:] * b[..., :-by]
        a[..., by:] = a[..., by:] * a[..., :-by]
        by *= 2
    return b


def recurrence(m: int, n: int) -> Case:
    return Case(
        lambda: (uniform(m, n), random(m, n, dtype=F32), empty(m, n, dtype=F32)),
        [2],
        stepped,
        {"ours": tiles("recurrence", (1, 1024), (1, 4096), (4, 256))},
        lambda: {"triton": each(peers.recurrences.recurrence, [(1024, 4), (4096, 8)])},
        1e-5,
    )


def selective_scan(batch: int, d: int, length: int) -> Case:
    def make() -> Tensors:
        signal, shared = (batch, d, length), (batch, 16, length)
        u, dt = random(*signal, dtype=BF16), uniform(*signal, dtype=BF16)
        return u, dt, -uniform(d, 16), *arrays(shared, shared, signal, dtype=BF16)()

    def reference(u: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, _: Tensor) -> Tensor:
        return sum(
            stepped((dt.float() * a[:, n, None]).exp(), dt.float() * u * b[:, n, None])
            * c[:, n, None]
            for n in range(16)
        )

    plain, spelled = partial(tiles, "selective_scan"), partial(tiles, "selective_scan_spelled")
    return Case(
        make,
        [5],
        reference,
        {
            "ours": plain(32, 64, 128, 256),
            "one-warp": plain(32, 64, 128, warps=1),
            "spelled": spelled(64, 256) + spelled(32, 64, 128, warps=1),
        },
        lambda: {
            "triton": each(peers.recurrences.selective, [(32, 1), (64, 1), (128, 4), (256, 4)])
        },
    )


def cases() -> Iterator[Sized]:
    yield sized("fft-32768x1024", fft, (32768, 1024), (3, 1024))
    yield sized("spmv-2^20-rows-of-8-to-56", spmv, [1 << 20], [70])
    yield sized("nbody-65536", nbody, [65536], [70])
    yield sized("recurrence-16384x4096", recurrence, (16384, 4096), (3, 1500))
    yield sized("selective-scan-4x2048x2048x16", selective_scan, (4, 2048, 2048), (2, 3, 300))
