"""The host time of a warm launch from Python, beside Triton's of the same kernel."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import tilejit
import torch
import triton
import triton.language as tl

ELEMENTS, TILE, LAUNCHES = 4096, 1024, 500


@triton.jit
def add(a: tl.tensor, b: tl.tensor, out: tl.tensor, count: tl.tensor, tile: tl.constexpr) -> None:
    i = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(out + i, tl.load(a + i, i < count) + tl.load(b + i, i < count), i < count)


def microseconds(launch: Callable[[], object]) -> float:
    """Few enough launches at a time that the GPU's queue never fills."""
    times = []
    for _ in range(21):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            launch()
        times.append(1e6 * (time.perf_counter() - start) / LAUNCHES)
    return statistics.median(times)


def main() -> None:
    a, b, out = (torch.randn(ELEMENTS, device="cuda") for _ in range(3))
    own, grid = tilejit.load(Path(__file__).with_name("python_launch.cpp")).add, (ELEMENTS // TILE,)
    launches = {
        "Triton": lambda: add[grid](a, b, out, ELEMENTS, TILE),
        "a loaded kernel": lambda: own(grid, a, b, out, TILE),
        "a ready kernel": lambda: tilejit.kernels.add(a, b, out),
        "torch.add": lambda: torch.add(a, b, out=out),
    }
    for name, launch in launches.items():
        out.zero_()
        print(f"{name:16}{microseconds(launch):6.2f} us")
        torch.testing.assert_close(out, a + b)


if __name__ == "__main__":
    main()
