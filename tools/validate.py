"""Compares two outputs, in any of the formats. Exits with 0 if they agree, and 1 if they differ."""

import argparse

import matrices
import numpy as np


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("a")
    parser.add_argument("b")
    parser.add_argument("-atol", "--atol", type=float, default=0, help="allowed difference")
    parser.add_argument("-rtol", "--rtol", type=float, default=0, help="and this much of |b|")
    arguments = parser.parse_args()

    first, second = matrices.read(arguments.a), matrices.read(arguments.b)
    shapes = [[x.shape for x in found] for found in (first, second)]
    if shapes[0] != shapes[1]:
        print(f"the shapes differ: {shapes[0]} and {shapes[1]}")
        return 1
    largest = 0.0
    for a, b in zip(first, second, strict=True):
        x, y = a.astype(np.float64), b.astype(np.float64)
        wrong = np.argwhere(~np.isclose(x, y, arguments.rtol, arguments.atol))
        if len(wrong):
            i, j = wrong[0]
            print(
                f"{len(wrong)} of {x.size} values differ, first [{i}, {j}]: {x[i, j]} and {y[i, j]}"
            )
            return 1
        largest = max(largest, np.abs(x[x != y] - y[x != y]).max(initial=0))
    print(f"they agree; the largest difference is {largest:.6g}")
    return 0


if __name__ == "__main__":
    matrices.run(main)
