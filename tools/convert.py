"""Converts matrices between text, .npz (A, B and C) and .npy (one), or makes a random input."""

import argparse
from pathlib import Path

import matrices
import numpy as np


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("source", nargs="?", help="a file in any of the formats, or - for stdin")
    source.add_argument("--random", type=int, metavar="N", help="make N x N matrices A, B and C")
    parser.add_argument("target", type=Path, help="ends in .npz or .npy; anything else is text")
    arguments = parser.parse_args()

    if arguments.random is None:
        found = matrices.read(arguments.source)
    elif 0 < arguments.random <= matrices.MAX_SIZE:
        shape = (3, arguments.random, arguments.random)
        found = list(np.random.default_rng().uniform(-1, 1, shape).astype(np.float16))
    else:
        parser.error(f"--random takes a size from 1 to {matrices.MAX_SIZE}")
    arguments.target.write_bytes(matrices.encode(found, arguments.target.suffix.lower()))
    return 0


if __name__ == "__main__":
    matrices.run(main)
