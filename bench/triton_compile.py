"""Triton's cold compile of the vector add of overheads.cpp, with an empty cache of its own."""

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
    seconds = []
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        for run in range(5):
            start = time.perf_counter()
            add.warmup(x, x, x, len(x), run, grid=(1024,))
            seconds.append(time.perf_counter() - start)
    print(
        f"compile add: {statistics.median(seconds) * 1e3:.1f} ms; the first {seconds[0] * 1e3:.1f}"
    )


if __name__ == "__main__":
    main()
