"""Histograms, sorting, sparse products and N bodies in Triton."""

import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def histogram_kernel(x: tl.tensor, out: tl.tensor, n: tl.tensor, T: tl.constexpr) -> None:
    counts = tl.zeros((256,), tl.int32)
    for i in range(tl.program_id(0), n // T, tl.num_programs(0)):
        counts += tl.histogram(tl.load(x + i * T + tl.arange(0, T)), 256)
    tl.atomic_add(out + tl.arange(0, 256), counts, sem="relaxed")


def histogram(blocks: int, x: Tensor, out: Tensor) -> None:
    histogram_kernel[(blocks,)](x, out.zero_(), len(x), 2048)


@triton.jit
def sort_kernel(x: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + at, tl.sort(tl.load(x + at)))


def sort(x: Tensor, out: Tensor) -> None:
    sort_kernel[(len(x),)](x, out, x.shape[1])


@triton.jit
def spmv_kernel(
    starts: tl.tensor,
    columns: tl.tensor,
    values: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    R: tl.constexpr,
    T: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * R + tl.arange(0, R)
    first, last, acc = (
        tl.load(starts + rows),
        tl.load(starts + rows + 1),
        tl.zeros((R, T), tl.float32),
    )
    for j in range(0, tl.max(last - first), T):
        at = first[:, None] + j + tl.arange(0, T)[None, :]
        live = at < last[:, None]
        acc += tl.load(values + at, live, 0) * tl.load(x + tl.load(columns + at, live, 0), live, 0)
    tl.store(y + rows, tl.sum(acc, 1))


def spmv(rows: int, tile: int, *tensors: Tensor) -> None:
    spmv_kernel[(len(tensors[-1]) // rows,)](*tensors, rows, tile)


@triton.jit
def nbody_kernel(
    p: tl.tensor, out: tl.tensor, N: tl.tensor, TI: tl.constexpr, TJ: tl.constexpr
) -> None:
    i = tl.program_id(0) * TI + tl.arange(0, TI)
    x, y, z = tl.load(p + i)[None, :], tl.load(p + N + i)[None, :], tl.load(p + 2 * N + i)[None, :]
    ax, ay, az = (
        tl.zeros((TJ, TI), tl.float32),
        tl.zeros((TJ, TI), tl.float32),
        tl.zeros((TJ, TI), tl.float32),
    )
    for start in range(0, N, TJ):
        j = start + tl.arange(0, TJ)[:, None]
        dx, dy, dz = tl.load(p + j) - x, tl.load(p + N + j) - y, tl.load(p + 2 * N + j) - z
        inverse = tl.rsqrt(dx * dx + (dy * dy + (dz * dz + 0.01)))
        pull = tl.load(p + 3 * N + j) * inverse * inverse * inverse
        ax, ay, az = dx * pull + ax, dy * pull + ay, dz * pull + az
    tl.store(out + i, tl.sum(ax, 0))
    tl.store(out + N + i, tl.sum(ay, 0))
    tl.store(out + 2 * N + i, tl.sum(az, 0))


def nbody(ti: int, tj: int, bodies: Tensor, out: Tensor) -> None:
    n = bodies.shape[1]
    nbody_kernel[(n // ti,)](bodies, out, n, ti, tj)
