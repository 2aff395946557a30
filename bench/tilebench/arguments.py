"""The command line. It imports no PyTorch, so that --help needs none."""

import argparse
import os
import re
from collections.abc import Callable
from pathlib import Path

from . import targets


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def topics(text: str) -> list[str]:
    known = sorted({target.topic for target in targets.read()})
    if not set(text.split(",")) <= set(known):
        raise argparse.ArgumentTypeError(f"the topics are {', '.join(known)}")
    return text.split(",")


def option(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    return name, int(value)


def program(text: str) -> tuple[str, list[int], dict[str, int]]:
    name, *words = text.split()
    return name, [int(w) for w in words if "=" not in w], dict(option(w) for w in words if "=" in w)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Races the gallery's programs beside their peers on GPU 0, and prints the "
        "targets that they miss.",
    )
    add = parser.add_argument_group("what to run").add_argument
    add(
        "patterns",
        nargs="*",
        type=pattern,
        metavar="PATTERN",
        help="the cases whose names match (default: all but the slow 'tiles')",
    )
    add("--topic", type=topics, metavar="A,B", help="the cases that have a target of these topics")
    add("--gallery", action="store_true", help="no sweeps")
    add("--targets", action="store_true", help="only the spellings that have a target")
    add(
        "--spelling",
        type=pattern,
        metavar="PATTERN",
        help="only the spellings that match, or with --targets those too",
    )
    add(
        "--program",
        type=program,
        action="append",
        default=[],
        metavar="'NAME N...'",
        help="one more spelling, such as 'plain_matmul 128 256 64 stages=3'",
    )
    add(
        "--set",
        type=option,
        action="append",
        default=[],
        metavar="OPTION=N",
        help="a field of KernelOptions for all of ours, such as warps=8",
    )

    group = parser.add_argument_group("in place of the race")
    add = group.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="name the cases")
    add(
        "--check", action="store_true", help="check ours many times, alone and beside a busy stream"
    )
    add("--interpret", action="store_true", help="check ours at small sizes; needs no GPU")
    add("--report", action="store_true", help="print the compiler's reports; needs no GPU")
    add("--show", choices=("report", "cuda", "ir", "ptx"), help="print that; needs no GPU")
    add(
        "--peers-from",
        type=Path,
        metavar="TSV",
        help="time only ours, and take the peers' times from an earlier --tsv",
    )

    add = parser.add_argument_group("how").add_argument
    add(
        "--rounds",
        type=at_least(0),
        default=11,
        help="timed replays of each contestant; 0 only checks the results",
    )
    add("--repeats", type=at_least(1), default=8, help="runs of --check, alone and as many beside")
    add(
        "--jobs",
        type=at_least(1),
        default=min(os.cpu_count() or 1, 12),
        help="processes that compile and check at once",
    )
    add("--first", action="store_true", help="only the first configuration of each spelling")
    add("--arch", default="sm_90a", help="the target of --report and --show")
    add("--tsv", type=Path, metavar="FILE", help="append a row for each spelling")
    add(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the times as JSON (default: to stdout)",
    )
    return parser.parse_args()
