"""Triton's time to the first launch of the vector add of overheads.cpp."""

import os
import statistics
import tempfile
import time

import torch
import triton
import triton.language as tl


@triton.jit
def add(a: tl.tensor, b: tl.tensor, out: tl.tensor, n: tl.tensor, run: tl.constexpr) -> None:
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


def main() -> None:
    x = torch.empty(1 << 20, device="cuda", dtype=torch.float16)
    cold, with_launcher = [], []

    def first_launch(run: int) -> float:
        start = time.perf_counter()
        add[(1024,)](x, x, x, len(x), run)
        return (time.perf_counter() - start) * 1e3

    for run in range(5):
        with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
            cold.append(first_launch(2 * run))
            # Triton builds a launcher in C for each signature, and this finds the one just built.
            with_launcher.append(first_launch(2 * run + 1))
    print(f"compile add: {statistics.median(cold):.1f} ms; the first {cold[0]:.1f}")
    print(f"with its launcher cached: {statistics.median(with_launcher):.1f} ms")


if __name__ == "__main__":
    main()
