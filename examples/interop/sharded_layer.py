"""A SwiGLU layer sharded by its inner width: torchrun --nproc-per-node N sharded_layer.py.

Each process has a GPU, and they sum over NCCL; with too few GPUs, the interpreter and gloo.
"""

import os
from pathlib import Path

import tilejit
import torch
import torch.distributed as dist

TOKENS, HIDDEN, INNER, WIDTH = 24, 64, 200, 128


def main() -> None:
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else "cpu")
    dist.init_process_group("nccl" if on_gpus else "gloo", device_id=device if on_gpus else None)
    rank, size = dist.get_rank(), dist.get_world_size()
    swiglu = tilejit.load(Path(__file__).with_name("swiglu.cpp")).forward

    torch.manual_seed(0)  # Every process makes the same layer, and keeps its share.
    x = torch.randn(TOKENS, HIDDEN).half()
    whole = (torch.randn(3, INNER, HIDDEN) / HIDDEN**0.5).half()
    gate, up, down = whole.tensor_split(size, dim=1)[rank].to(device)

    inner = torch.empty(3, TOKENS, len(gate), dtype=torch.half, device=device)
    out = torch.empty(TOKENS, HIDDEN, device=device)
    tilejit.kernels.matmul(x.to(device), gate.T, inner[0])
    tilejit.kernels.matmul(x.to(device), up.T, inner[1])
    swiglu((TOKENS, tilejit.cdiv(len(gate), WIDTH)), *inner, WIDTH)
    tilejit.kernels.matmul(inner[2], down, out)
    # The kernels went on PyTorch's current stream, which this waits for.
    dist.all_reduce(out)

    x, (gate, up, down) = x.float(), whole.float()
    expected = (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down
    torch.testing.assert_close(out.cpu(), expected, atol=1e-2, rtol=1e-2)
    if rank == 0:
        print(f"the layer is right, on {size} processes over {dist.get_backend()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
