"""Matrices as text, .npy and .npz, in the formats of docs/examples.md."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.floating]
INPUT_NAMES = ("A", "B", "C")
MAX_SIZE = 32768


class BadInputError(Exception):
    """Its message is for the user."""


def numbered_lines(data: bytes) -> Iterator[tuple[int, list[str]]]:
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), encoding, "replace"), 1):
        if words := re.split(r"(?:^|\s)#", line.replace("\ufeff", ""), maxsplit=1)[0].split():
            yield number, words


def parse_row(number: int, words: list[str], columns: int) -> Matrix:
    try:
        if any("_" in word for word in words):
            raise ValueError("a number has no underscores")
        row = np.array(words, dtype=np.float64)
    except ValueError as error:
        raise BadInputError(f"line {number}: {error}") from None
    if len(row) != columns:
        raise BadInputError(f"line {number}: the row has {len(row)} values, not {columns}")
    return row


def parse_text(data: bytes) -> list[Matrix]:
    matrices: list[Matrix] = []
    lines = numbered_lines(data)
    for number, header in lines:
        if len(header) != 2 or not all(re.fullmatch("[0-9]{1,9}", word) for word in header):
            raise BadInputError(f"line {number}: expected a header, '<nrows> <ncols>'")
        rows, columns = map(int, header)
        if not (0 < rows <= MAX_SIZE and 0 < columns <= MAX_SIZE):
            raise BadInputError(f"line {number}: a side must be from 1 to {MAX_SIZE}")
        found = [parse_row(*line, columns) for _, line in zip(range(rows), lines, strict=False)]
        if len(found) != rows:
            raise BadInputError(f"line {number}: the input ends after {len(found)} of {rows} rows")
        matrices.append(np.stack(found))
    return matrices


def parse_numpy(data: bytes) -> list[Matrix]:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = [loaded]
        elif missing := [name for name in INPUT_NAMES if name not in loaded]:
            raise BadInputError(f"the .npz needs the keys A, B and C, and lacks {missing[0]}")
        else:
            arrays = [loaded[name] for name in INPUT_NAMES]
    except BadInputError:
        raise
    except Exception as error:  # Each decompressor, and the header's parser, has errors of its own.
        raise BadInputError(f"the NumPy file cannot be read: {error}") from None
    for name, array in zip(INPUT_NAMES, arrays, strict=False):
        if not isinstance(array, np.ndarray):
            raise BadInputError(f"{name} in the .npz is no array")
        if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "fiub":
            raise BadInputError(f"expected a real matrix, not {array.dtype} of shape {array.shape}")
    return [x if x.dtype.kind == "f" else x.astype(np.float64) for x in arrays]


def read(path: str) -> list[Matrix]:
    """The matrices of a file, or of stdin for "-". The content tells the format."""
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        matrices = parse_numpy(data) if data.startswith((b"PK", b"\x93NUMPY")) else parse_text(data)
        if not matrices:
            raise BadInputError("there is no matrix")
    except BadInputError as error:
        raise BadInputError(f"{'stdin' if path == '-' else path}: {error}") from None
    return matrices


def encode(matrices: list[Matrix], suffix: str) -> bytes:
    buffer = io.BytesIO()
    count = {".npy": 1, ".npz": 3}.get(suffix, len(matrices))
    if len(matrices) != count:
        raise BadInputError(f"{suffix} holds {count} of these matrices, not {len(matrices)}")
    if suffix == ".npy":
        np.save(buffer, matrices[0])
    elif suffix == ".npz":
        np.savez(buffer, A=matrices[0], B=matrices[1], C=matrices[2])
    else:
        for x in matrices:
            digits = 17 if x.dtype.itemsize > 4 else 9
            np.savetxt(buffer, x, f"%.{digits}g", header=f"{len(x)} {x.shape[1]}", comments="")
    return buffer.getvalue()


def run(main: Callable[[], int]) -> None:
    try:
        sys.exit(main())
    except (BadInputError, OSError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
