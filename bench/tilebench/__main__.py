"""Runs the benchmark: ./dev bench [PATTERN ...] [--json FILE]."""

import argparse
import itertools
import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description="Times tilejit's kernels beside their peers, on GPU 0."
    )
    parser.add_argument(
        "patterns",
        nargs="*",
        type=re.compile,
        metavar="PATTERN",
        help="run the cases whose names match (default: all but the slow 'tiles')",
    )
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the results as JSON (default: to stdout)",
    )
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    parser.add_argument(
        "--rounds",
        type=int,
        default=9,
        help="timed replays of each contestant; 0 only checks the results",
    )
    return parser.parse_args()


def summary(name: str, times: Mapping[str, float], ours: list[str], work: float, unit: str) -> str:
    cells = [f"{who} {time:.2f}" for who, time in times.items()]
    peers = [time for who, time in times.items() if who not in ours]
    if peers:
        own = times[ours[0]]
        cells.append(f"{work / own:.0f} {unit}, {min(peers) / own:.3f} of the best peer")
    return f"{name:26} {' | '.join(cells) or 'right'}"


def main() -> int:
    arguments = parse_arguments()
    try:
        import torch
        import triton
    except ImportError as error:
        sys.exit(f"The benchmark needs PyTorch and Triton ({error})")
    if not torch.cuda.is_available():
        sys.exit("The benchmark needs a GPU, and PyTorch finds none.")
    from . import matmul_cases, memory_cases, race

    patterns = arguments.patterns or [re.compile("" if arguments.list else "^(?!tiles)")]
    cases = [
        c
        for c in itertools.chain(memory_cases.cases(), matmul_cases.cases())
        if any(p.search(c.name) for p in patterns)
    ]
    if not cases:
        sys.exit("No case matches; --list names them.")
    if arguments.list:
        print("\n".join(case.name for case in cases))
        return 0

    log = sys.stderr if arguments.json == "-" else sys.stdout
    machine = {
        "gpu": torch.cuda.get_device_name(),
        "cuda": torch.version.cuda,
        "pytorch": torch.__version__,
        "triton": triton.__version__,
    }
    print(", ".join(f"{key} {value}" for key, value in machine.items()), "(microseconds)", file=log)
    results, failures = {}, 0
    for case in cases:
        try:
            times, size = race.run(case, arguments.rounds)
        except (AssertionError, RuntimeError) as error:
            print(f"{case.name:26} FAILED: {error}", file=log, flush=True)
            failures += 1
            continue
        results[case.name] = {
            "bytes": size,
            "flops": case.flops,
            "us": {who: round(time, 3) for who, time in times.items()},
        }
        work, unit = (case.flops / 1e6, "TFLOP/s") if case.flops else (size / 1e3, "GB/s")
        print(summary(case.name, times, list(case.ours), work, unit), file=log, flush=True)

    text = json.dumps({"machine": machine, "cases": results}, indent=1) + "\n"
    if arguments.json == "-":
        sys.stdout.write(text)
    elif arguments.json:
        Path(arguments.json).write_text(text)
    return 1 if failures else 0


sys.exit(main())
