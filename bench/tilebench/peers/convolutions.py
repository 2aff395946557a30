"""Convolutions and stencils in Triton."""

import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def conv3x3_kernel(
    x: tl.tensor,
    w: tl.tensor,
    y: tl.tensor,
    H: tl.tensor,
    W: tl.tensor,
    C: tl.tensor,
    K: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TC: tl.constexpr,
) -> None:
    pixel, out = (
        tl.program_id(1) * TM + tl.arange(0, TM)[:, None],
        tl.program_id(0) * TN + tl.arange(0, TN)[None, :],
    )
    j, i, steps, acc = pixel % W, pixel // W % H, C // TC, tl.zeros((TM, TN), tl.float32)
    for step in range(9 * steps):
        c, r, s = (
            step % steps * TC + tl.arange(0, TC),
            step // steps // 3 - 1,
            step // steps % 3 - 1,
        )
        pixels = tl.load(
            x + (pixel + r * W + s) * C + c[None, :],
            (i + r >= 0) & (i + r < H) & (j + s >= 0) & (j + s < W),
            0,
        )
        acc = tl.dot(pixels, tl.load(w + (out * 9 + step // steps) * C + c[:, None]), acc)
    tl.store(y + pixel * K + out, acc)


def conv3x3(tm: int, tn: int, warps: int, x: Tensor, w: Tensor, y: Tensor) -> None:
    n, h, _, c = x.shape
    conv3x3_kernel[c // tn, n * h * h // tm](x, w, y, h, h, c, c, tm, tn, 64, num_warps=warps)


@triton.jit
def conv1d_kernel(
    x: tl.tensor,
    w: tl.tensor,
    y: tl.tensor,
    D: tl.tensor,
    L: tl.tensor,
    SD: tl.tensor,
    SL: tl.tensor,
    TD: tl.constexpr,
    TL: tl.constexpr,
) -> None:
    step, d = (
        tl.program_id(0) * TL + tl.arange(0, TL)[None, :],
        tl.program_id(1) * TD + tl.arange(0, TD)[:, None],
    )
    at, acc = tl.program_id(2) * D * L + d * SD + step * SL, tl.zeros((TD, TL), tl.float32)
    for tap in tl.static_range(4):
        acc += tl.load(x + at + (tap - 3) * SL, step + tap >= 3, 0).to(tl.float32) * tl.load(
            w + d * 4 + tap
        )
    tl.store(y + at, acc / (1 + tl.exp(-acc)))


def conv1d(channels: int, steps: int, x: Tensor, w: Tensor, y: Tensor) -> None:
    b, d, length = x.shape
    conv1d_kernel[length // steps, d // channels, b](
        x, w, y, d, length, *x.stride()[1:], channels, steps
    )


@triton.jit
def stencil_kernel(
    u: tl.tensor,
    out: tl.tensor,
    N: tl.tensor,
    THREE: tl.constexpr,
    TZ: tl.constexpr,
    TY: tl.constexpr,
    TX: tl.constexpr,
) -> None:
    x, y, z = (
        tl.program_id(0) * TX + tl.arange(0, TX)[None, None, :],
        tl.program_id(1) * TY + tl.arange(0, TY)[None, :, None],
        tl.program_id(2) * TZ + tl.arange(0, TZ)[:, None, None],
    )
    at = (z * N + y) * N + x
    around = (
        tl.load(u + at - N, y > 0, 0)
        + tl.load(u + at + N, y < N - 1, 0)
        + tl.load(u + at - 1, x > 0, 0)
        + tl.load(u + at + 1, x < N - 1, 0)
    )
    if THREE:
        around += tl.load(u + at - N * N, z > 0, 0) + tl.load(u + at + N * N, z < N - 1, 0)
    tl.store(out + at, (0.25 if THREE else 0.5) * tl.load(u + at) + 0.125 * around)


def stencil(tz: int, ty: int, tx: int, u: Tensor, out: Tensor) -> None:
    n, is_cube = len(u), u.dim() == 3
    stencil_kernel[n // tx, n // ty, n // tz if is_cube else 1](u, out, n, is_cube, tz, ty, tx)
