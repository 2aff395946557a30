"""A tile kernel as a PyTorch custom operator: silu(gate) * up, for matrices."""

import ctypes
import os
import sys
from pathlib import Path

import torch

BUILD = Path(os.environ.get("TILEJIT_BUILD_DIR") or Path(__file__).parents[2] / "build")
LIBRARY = ctypes.CDLL(str(BUILD / "lib/libtorch_operator.so"))
LIBRARY.launch_swiglu.restype = ctypes.c_char_p
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
USED = b"used_dltensor"  # A capsule keeps a pointer to its name.


def result_for(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    if gate.dim() != 2 or gate.shape != up.shape:
        raise ValueError(f"swiglu takes two matrices of one shape, not {gate.shape} and {up.shape}")
    return gate.new_empty(gate.shape)


@torch.library.custom_op("tilejit::swiglu", mutates_args=())
def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    out = result_for(gate, up)
    capsules = [torch.utils.dlpack.to_dlpack(x.detach()) for x in (gate, up, out)]
    pointers = (ctypes.c_void_p * 3)(*(capsule_pointer(c, b"dltensor") for c in capsules))
    stream = torch.cuda.current_stream(out.device).cuda_stream if out.is_cuda else 0
    message = LIBRARY.launch_swiglu(pointers, ctypes.c_void_p(stream))
    for capsule, pointer in zip(capsules, pointers, strict=True):
        if pointer is None:
            ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), USED)
    if message:
        raise RuntimeError(message.decode())
    return out


swiglu.register_fake(result_for)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This example needs a GPU, and PyTorch finds none.")
    gate, up = torch.randn(33, 2 * 1500, device="cuda", dtype=torch.bfloat16).chunk(2, dim=1)
    expected = (torch.nn.functional.silu(gate.float()) * up.float()).bfloat16()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = swiglu(gate, up)
    graph.replay()
    torch.testing.assert_close(captured, expected)
    torch.testing.assert_close(swiglu(gate, up), expected)
    compiled = torch.compile(lambda x, y: swiglu(x, y) * 2, fullgraph=True)
    torch.testing.assert_close(compiled(gate, up), expected * 2)
    torch.library.opcheck(swiglu, (gate, up))
    print("tilejit::swiglu is right: in a graph, eager and compiled")


if __name__ == "__main__":
    main()
