"""W = (A B + A C)^2 from NumPy files: python dual_gemm.py -N 512 < input.npz > output.npy."""

import argparse
import ctypes
import sys
from pathlib import Path

import matrices
import numpy as np
from matrices import BadInputError, Matrix

sys.path.insert(0, str(Path(__file__).parents[1] / "bench"))


def with_numpy(a: Matrix, b: Matrix, c: Matrix) -> Matrix:
    wide = a.astype(np.float64)
    return np.asarray((wide @ b + wide @ c) ** 2)


def with_tilejit(a: Matrix, b: Matrix, c: Matrix) -> Matrix:
    from tilebench import libraries

    arrays = [np.ascontiguousarray(x, np.float32) for x in (a, b, c)]
    arrays.append(np.empty(a.shape, np.float32))
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in arrays]
    libraries.check(libraries.tilejit().tj_dual_gemm_on_host(*pointers, ctypes.c_int64(len(a))))
    return arrays[-1]


def with_peer(name: str, inputs: list[Matrix]) -> Matrix:
    try:
        import torch
        from tilebench.peers import dual
    except ImportError as error:
        raise RuntimeError(f"{name} needs PyTorch and Triton ({error})") from None

    def in_f32(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
        return (torch.mm(a, b, torch.float32) + torch.mm(a, c, torch.float32)) ** 2

    if not torch.cuda.is_available():
        raise RuntimeError(f"{name} needs a GPU")
    # TMA needs rows of whole 16-byte units, and zeros change nothing.
    n = len(inputs[0])
    a, b, c = (torch.from_numpy(np.pad(x, (0, -n % 64))).contiguous().cuda() for x in inputs)
    if name == "triton":
        w = torch.empty_like(a, dtype=torch.float32)
        dual.triton_gemm(64)[0](a, b, c, w)
    elif name == "cutlass":
        if not (configurations := dual.cutlass()):
            raise RuntimeError("CUTLASS has not been built; see docs/benchmark.md")
        w = torch.empty_like(a)
        configurations[0](a, b, c, w)
    else:
        w = (torch.compile(in_f32) if name == "inductor" else in_f32)(a, b, c)
    return np.asarray(w[:n, :n].cpu().numpy())


def read_inputs(size: int | None) -> list[Matrix]:
    found = matrices.read("-")
    if len(found) != 3:
        raise BadInputError(f"expected the three matrices A, B and C, not {len(found)}")
    n = len(found[0]) if size is None else size
    for name, x in zip(matrices.INPUT_NAMES, found, strict=True):
        if x.shape != (n, n):
            raise BadInputError(f"{name} is {len(x)} x {x.shape[1]}, but N is {n}")
        if len(beyond := np.argwhere(~(np.abs(x.astype(np.float64)) < 65520))):
            i, j = beyond[0]
            raise BadInputError(f"{name}[{i}, {j}] is {x[i, j]}, which is not a finite f16")
    return [x.astype(np.float16) for x in found]


def main() -> int:
    own = {"tilejit": with_tilejit, "numpy": with_numpy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-N", type=int, help="rows and columns of each matrix (default: A's)")
    parser.add_argument(
        "--with",
        dest="peer",
        default="tilejit",
        choices=[*own, "eager", "inductor", "triton", "cutlass"],
    )
    parser.add_argument("--out", default="f32", choices=["f32", "f16"], help="the type of W")
    arguments = parser.parse_args()

    inputs = read_inputs(arguments.N)
    w = own[arguments.peer](*inputs) if arguments.peer in own else with_peer(arguments.peer, inputs)
    with np.errstate(over="ignore"):
        w = w.astype(np.float16 if arguments.out == "f16" else np.float32)
    if np.isinf(w).any():
        raise BadInputError("W has values beyond f16, which --out f16 and CUTLASS's kernel write")
    sys.stdout.buffer.write(matrices.encode([w], ".npy"))
    return 0


if __name__ == "__main__":
    matrices.run(main)
