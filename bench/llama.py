"""Races examples/llama against the same model under torch.compile, in a CUDA graph.

The weights are random, in bf16, with Llama-3.2-1B's shapes. Each case first checks the logits
against PyTorch's in f32. The peer has a contiguous cache of the exact length, and needs no mask.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BUILD = Path(os.environ.get("TILEJIT_BUILD_DIR") or Path(__file__).parents[1] / "build")
VOCABULARY, HIDDEN, INNER, LAYERS, HEADS, KEY_HEADS, SIZE = 128256, 2048, 8192, 16, 32, 8, 64
THETA, EPSILON = 5e5, 1e-5
# The sequences, and the tokens in each prompt.
CASES = {"decode-1": (1, 1024), "decode-32": (32, 1024), "prefill": (1, 2048)}
LAYER = {
    "input_layernorm": (HIDDEN,),
    "self_attn.q_proj": (HEADS * SIZE, HIDDEN),
    "self_attn.k_proj": (KEY_HEADS * SIZE, HIDDEN),
    "self_attn.v_proj": (KEY_HEADS * SIZE, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HEADS * SIZE),
    "post_attention_layernorm": (HIDDEN,),
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
}


def random_weights() -> dict[str, Tensor]:
    torch.manual_seed(0)
    shapes = {"embed_tokens": (VOCABULARY, HIDDEN), "norm": (HIDDEN,)}
    shapes |= {f"layers.{i}.{name}": LAYER[name] for i in range(LAYERS) for name in LAYER}
    normal = {name: torch.randn(shape, device="cuda") for name, shape in shapes.items()}
    return {
        name: (x / x.shape[1] ** 0.5 if x.dim() == 2 else 1 + x / 8).bfloat16()
        for name, x in normal.items()
    }


def save(weights: dict[str, Tensor], folder: Path) -> None:
    config = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": HIDDEN,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "max_position_embeddings": 8192,
        "rope_theta": THETA,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    entries, end = {}, 0
    for name, x in weights.items():
        offsets = [end, end := end + x.nbytes]
        entries[f"model.{name}.weight"] = {
            "dtype": "BF16",
            "shape": x.shape,
            "data_offsets": offsets,
        }
    header = json.dumps(entries).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for x in weights.values():
            file.write(x.view(torch.uint8).cpu().numpy())


def layer(
    x: Tensor,
    delta: Tensor,
    weights: list[Tensor],
    cos: Tensor,
    sin: Tensor,
    cache: list[Tensor],
    positions: Tensor,
) -> tuple[Tensor, Tensor]:
    """The input is x + delta, and so is the output, so that each sum can fuse with a norm."""
    first_gains, qkv, output, second_gains, gate_up, down = weights
    x = x + delta
    heads = F.linear(F.rms_norm(x, [HIDDEN], first_gains, EPSILON), qkv).unflatten(2, (-1, SIZE))
    q, k, v = heads.transpose(1, 2).split([HEADS, KEY_HEADS, KEY_HEADS], 1)
    q, k = (
        (y * cos + torch.cat([-y[..., SIZE // 2 :], y[..., : SIZE // 2]], 3) * sin).to(x.dtype)
        for y in (q, k)
    )
    cache[0][:, :, positions], cache[1][:, :, positions] = k, v
    is_prefill = x.shape[1] > 1
    mixed = F.scaled_dot_product_attention(
        q, *((k, v) if is_prefill else cache), is_causal=is_prefill, enable_gqa=True
    )
    x = x + F.linear(mixed.transpose(1, 2).flatten(2), output)
    gate, up = F.linear(F.rms_norm(x, [HIDDEN], second_gains, EPSILON), gate_up).chunk(2, 2)
    return x, F.linear(F.silu(gate) * up, down)


class Model:
    def __init__(
        self, weights: dict[str, Tensor], dtype: torch.dtype, batch: int, length: int
    ) -> None:
        self.table, self.gains = weights["embed_tokens"].to(dtype), weights["norm"].to(dtype)
        self.layer: Callable[..., tuple[Tensor, Tensor]] = layer
        self.layers = []
        for i in range(LAYERS):
            first, q, k, v, o, second, gate, up, down = (
                weights[f"layers.{i}.{name}"].to(dtype) for name in LAYER
            )
            cache = [self.table.new_zeros(batch, KEY_HEADS, length, SIZE) for _ in "kv"]
            self.layers.append(
                ([first, torch.cat([q, k, v]), o, second, torch.cat([gate, up]), down], cache)
            )
        frequencies = THETA ** -(torch.arange(0, SIZE, 2, device="cuda") / SIZE)
        angles = torch.outer(torch.arange(length, device="cuda"), frequencies.repeat(2))
        self.cos, self.sin = angles.cos(), angles.sin()

    def start(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        x = self.table[tokens]
        return x, torch.zeros_like(x), self.cos[positions], self.sin[positions]

    def end(self, x: Tensor, delta: Tensor) -> tuple[Tensor, Tensor]:
        logits = F.linear(
            F.rms_norm(x[:, -1] + delta[:, -1], [HIDDEN], self.gains, EPSILON), self.table
        )
        return logits, logits.argmax(1)

    def __call__(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The logits after each sequence's last token, and the likeliest next one."""
        x, delta, cos, sin = self.start(tokens, positions)
        for weights, cache in self.layers:
            x, delta = self.layer(x, delta, weights, cos, sin, cache, positions)
        return self.end(x, delta)


def ours(case: str, weights: dict[str, Tensor], folder: Path) -> float:
    batch, length = CASES[case]
    prompts = torch.randint(VOCABULARY, (batch, length), device="cuda")
    text = "".join(" ".join(map(str, prompt)) + "\n" for prompt in prompts.tolist())
    command: list[str | Path] = [
        BUILD / "bin/llama",
        "--model",
        folder,
        "--steps",
        "2",
        "--time",
        "--logits",
        folder / case,
    ]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    logits = torch.frombuffer(bytearray((folder / case).read_bytes()), dtype=torch.float32)
    # The last sequence's, after its prompt and after the token that we chose.
    logits = logits.view(2, batch, VOCABULARY)[:, -1].cuda()
    tokens = torch.cat([prompts[-1], logits[:1].argmax(1)])[None]

    def torch_logits(dtype: torch.dtype) -> Tensor:
        model, positions = Model(weights, dtype, 1, length + 1), torch.arange(length + 1).cuda()
        return torch.cat(
            [model(tokens[:, part], positions[part])[0] for part in (slice(length), [length])]
        )

    exact = torch_logits(torch.float32)
    error, allowed = (
        (x - exact).norm(dim=1) / exact.norm(dim=1) for x in (logits, torch_logits(torch.bfloat16))
    )
    print(f"{case}: logits are off by {error.max():.4f}; PyTorch's in bf16 by {allowed.max():.4f}")
    if not (error < 1.5 * allowed).all():
        sys.exit("the logits are wrong")
    return float(re.findall(rf"^{case.split('-')[0]}.*: (\S+) us", done.stderr, re.M)[0])


def peer(case: str, weights: dict[str, Tensor], by_layer: bool) -> torch.cuda.CUDAGraph:
    batch, length = CASES[case]
    positions = (torch.arange(length) if case == "prefill" else torch.tensor([length])).cuda()
    tokens = torch.randint(VOCABULARY, (batch, len(positions)), device="cuda")
    model: Any = Model(weights, torch.bfloat16, batch, length + 1)
    for _, cache in model.layers:
        for x in cache:
            x.normal_()
    # With this, as in gpt-fast, products with one row become fused reductions.
    options = {
        "fullgraph": True,
        "dynamic": False,
        "options": {"coordinate_descent_tuning": case == "decode-1"},
    }
    for part in ("start", "layer", "end") if by_layer else ():
        setattr(model, part, torch.compile(getattr(model, part), **options))
    step = model if by_layer else torch.compile(model, **options)
    step(tokens, positions)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step(tokens, positions)
    graph.inputs = model, tokens, positions
    return graph


def microseconds(graph: torch.cuda.CUDAGraph) -> float:
    """As Device::time does: the median of seven replays, each behind an untimed one."""
    times = []
    for _ in range(7):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for event in (start, stop):
            graph.replay()
            event.record()
        stop.synchronize()
        times.append(1e3 * float(start.elapsed_time(stop)))
    return sorted(times)[3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="default: all")
    parser.add_argument(
        "--by-layer", action="store_true", help="compile one layer for all, to save minutes"
    )
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this needs a GPU")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        save(weights := random_weights(), Path(folder))
        for case in arguments.case or CASES:
            mine = ours(case, weights, Path(folder))
            theirs = microseconds(peer(case, weights, arguments.by_layer))
            print(
                f"{case}: {mine:.0f} us; torch.compile {theirs:.0f} us; ratio {theirs / mine:.2f}"
            )
            if case != "prefill":
                cached = 2 * LAYERS * KEY_HEADS * SIZE * CASES[case][0] * CASES[case][1] * 2
                total = cached + sum(x.nbytes for x in weights.values())
                print(f"{case}: weights and cache stream at {total / mine / 1e3:.0f} GB/s")


if __name__ == "__main__":
    main()
