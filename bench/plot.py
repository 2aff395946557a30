"""Draws plots of the sweeps from the benchmark's JSON."""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

Cases = dict[str, dict[str, Any]]
COLOURS = {"tilejit": "C0", "triton": "C1", "pytorch": "C2", "eager": "C2", "cublas": "C2"}


def draw_sweep(axes: Axes, cases: Cases, prefix: str, title: str) -> None:
    """The cases whose names are `prefix` and then a size; one line a contestant."""
    lines: dict[str, dict[int, float]] = defaultdict(dict)
    for name, case in cases.items():
        if name.startswith(prefix):
            size = int(name.removeprefix(prefix).rpartition("x")[2])
            for who, time in case["us"].items():
                lines[who][size] = (case["flops"] or case["bytes"]) / time / 1e6
    spare = iter(("C4", "C5", "C6"))
    for who, points in lines.items():
        colour, width = COLOURS.get(who) or next(spare), 2.5 if who == "tilejit" else 1.2
        axes.plot(list(points), list(points.values()), ".-", label=who, color=colour, lw=width)
    sizes = list(lines["tilejit"])
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, [str(size) for size in sizes], fontsize=8, rotation=45)
    axes.set(title=title, xlabel="N", ylim=(0, None))


def draw_tiles(axes: Axes, cases: Cases, operation: str, title: str) -> None:
    for who, shift in (("tilejit", 0.88), ("triton", 1.13)):
        points = [
            (math.prod(map(int, name.split()[-1].split("x"))) * shift, time)
            for name, case in cases.items()
            if name.startswith(f"tiles {operation}")
            for contestant, time in case["us"].items()
            if contestant.startswith(who)
        ]
        axes.plot(
            [x for x, _ in points], [y for _, y in points], ".", color=COLOURS[who], label=who
        )
    axes.set_xscale("log", base=2)
    axes.set(
        title=f"{title}: a dot for each tile shape",
        xlabel="elements a tile",
        ylabel="microseconds",
        yscale="log",
        ylim=(80, 10000),
    )


def draw_widths(axes: Axes, cases: Cases, operation: str, title: str) -> None:
    prefix = f"widths {operation} "
    times = {int(k.removeprefix(prefix)): x["us"] for k, x in cases.items() if k.startswith(prefix)}
    widths = sorted(times)
    for who in ("tilejit", "triton"):
        shares = [times[n]["copy"] / times[n][who] for n in widths]
        axes.plot(widths, shares, ".-", color=COLOURS[who], label=who)
    axes.set_xscale("log", base=2)
    axes.set(title=title, xlabel="width", ylabel="of a copy's speed", ylim=(0, 1.1))


def save(path: Path, panels: list[Axes]) -> None:
    for axes in panels:
        axes.grid(alpha=0.3)
        axes.legend()
    plt.tight_layout()
    plt.savefig(path, dpi=100)
    plt.close()


# Each figure is drawn if a case's name starts with its first field.
FIGURES: dict[str, tuple[str, Callable[[Axes, Cases, str, str], None], list[tuple[str, str]]]] = {
    "products": (
        "dual_gemm ",
        draw_sweep,
        [("dual_gemm ", "dual GEMM, f16, TFLOP/s"), ("matmul f32 ", "matmul, f32, TFLOP/s")],
    ),
    "bandwidth": (
        "copy 2048x",
        draw_sweep,
        [
            ("copy 2048x", "copy of 2048 x N, f16, TB/s"),
            ("softmax ", "softmax of rows of N, f16, TB/s"),
        ],
    ),
    "tiles": (
        "tiles add",
        draw_tiles,
        [("add", "f16 add, 8192²"), ("transpose", "f16 transpose, 8192²")],
    ),
    "matmul_tiles": ("tiles matmul", draw_tiles, [("matmul", "f16 matmul, 4096³")]),
    "widths": (
        "widths ",
        draw_widths,
        [("softmax", "plain softmax, f16"), ("layer_norm", "plain layer norm, f16")],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="files from ./dev bench --json")
    parser.add_argument("--out", type=Path, default=Path("docs/figures"))
    arguments = parser.parse_args()
    cases: Cases = {}
    for path in arguments.results:
        cases |= json.loads(path.read_text())["cases"]

    for name, (needed, draw, panels) in FIGURES.items():
        if any(case.startswith(needed) for case in cases):
            row = list(
                plt.subplots(1, len(panels), figsize=(5.5 * len(panels), 4), squeeze=False)[1][0]
            )
            for axes, panel in zip(row, panels, strict=True):
                draw(axes, cases, *panel)
            save(arguments.out / f"{name}.png", row)


if __name__ == "__main__":
    main()
