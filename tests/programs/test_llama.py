"""examples/llama: tiny random models against NumPy, damaged folders, and a real model."""

import json
import os
import unittest
from pathlib import Path

import numpy as np
from support import BUILD, ON_GPU, TORCH_PYTHON, ProgramTest

LLAMA = {
    "model_type": "llama",
    "vocab_size": 101,
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 200,
    "rms_norm_eps": 0.01,
    "tie_word_embeddings": True,
    "rope_theta": 500.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    },
}
QWEN = LLAMA | {
    "model_type": "qwen2",
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "head_dim": None,
    "tie_word_embeddings": False,
    "rope_scaling": None,
}
# The second crosses from one page of the cache to the next while it decodes.
PROMPTS = [[5, 9, 100], [7 * i % 101 for i in range(63)], [0]]
REAL_MODEL = os.environ.get("TILEJIT_LLAMA_MODEL")
TRANSFORMERS = """
import sys, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
tokens = torch.tensor([[int(word) for word in input().split()]])
options = dict(do_sample=False, output_logits=True, return_dict_in_generate=True)
made = model.generate(tokens, max_new_tokens=4, **options)
torch.cat(made.logits).numpy().tofile(sys.argv[2])
"""


def random_weights(config):
    """Every number is exact in bf16 and f16."""
    random, hidden, inner = (
        np.random.default_rng(0),
        config["hidden_size"],
        config["intermediate_size"],
    )
    q, k = 16 * config["num_attention_heads"], 16 * config["num_key_value_heads"]
    shapes = {"model.embed_tokens.weight": (101, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (101, hidden)
    for layer in (f"model.layers.{i}." for i in range(config["num_hidden_layers"])):
        for name, rows in (("q", q), ("k", k), ("v", k)):
            shapes[f"{layer}self_attn.{name}_proj.weight"] = (rows, hidden)
            if config["model_type"] == "qwen2":
                shapes[f"{layer}self_attn.{name}_proj.bias"] = (rows,)
        shapes[f"{layer}self_attn.o_proj.weight"] = (hidden, q)
        shapes |= {f"{layer}mlp.{name}_proj.weight": (inner, hidden) for name in ("gate", "up")}
        shapes[f"{layer}mlp.down_proj.weight"] = (hidden, inner)
        shapes |= {
            f"{layer}{name}_layernorm.weight": (hidden,) for name in ("input", "post_attention")
        }
    return {
        name: random.integers(-32, 32, shape) / 128 + ("norm" in name)
        for name, shape in shapes.items()
    }


def safetensors(weights, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, x in weights.items():
        stored = x.astype("<f2" if dtype == "F16" else "<f4")
        piece = (stored.view("<u2")[..., 1::2] if dtype == "BF16" else stored).tobytes()
        header[name] = {
            "dtype": dtype,
            "shape": x.shape,
            "data_offsets": [len(data), len(data) + len(piece)],
        }
        data += piece
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def reference(config, weights, tokens):
    """The logits after each token, in f64 and with no cache."""
    count, frequencies = len(tokens), config["rope_theta"] ** -(np.arange(8) / 8)
    if config["rope_scaling"]:
        frequencies *= np.interp(64 * frequencies / (2 * np.pi), [1, 4], [1 / 8, 1])
    turns = np.exp(1j * np.outer(np.arange(count), frequencies))

    def norm(x, name):
        return (
            x
            / np.sqrt((x * x).mean(1, keepdims=True) + config["rms_norm_eps"])
            * weights[name + ".weight"]
        )

    def linear(x, name):
        return x @ weights[name + "_proj.weight"].T + weights.get(name + "_proj.bias", 0)

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{i}." for i in range(config["num_hidden_layers"])):
        h = norm(x, layer + "input_layernorm")
        q, k, v = (
            linear(h, f"{layer}self_attn.{name}").reshape(count, -1, 16).swapaxes(0, 1)
            for name in "qkv"
        )
        k, v = (y.repeat(len(q) // len(y), 0) for y in (k, v))
        q, k = ((y[..., :8] + 1j * y[..., 8:]) * turns for y in (q, k))
        shares = np.exp((q @ k.conj().swapaxes(1, 2)).real / 4) * np.tri(count)
        mixed = shares / shares.sum(2, keepdims=True) @ v
        x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), layer + "self_attn.o")
        h = norm(x, layer + "post_attention_layernorm")
        gate, up = linear(h, layer + "mlp.gate"), linear(h, layer + "mlp.up")
        x = x + linear(gate / (1 + np.exp(-gate)) * up, layer + "mlp.down")
    return (
        norm(x, "model.norm")
        @ weights.get("lm_head.weight", weights["model.embed_tokens.weight"]).T
    )


def lines(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()


@unittest.skipUnless((BUILD / "bin/llama").exists(), "needs nlohmann's JSON library")
class Llama(ProgramTest):
    def write(self, name, content):
        (self.folder / name).write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )

    def llama(self, stdin, *arguments, model=".", status=0):
        return self.example("llama", "--model", model, *arguments, stdin=stdin, status=status)

    def check(self, config, prompts, dtype, tolerance):
        self.write("config.json", config)
        done = self.llama(lines(prompts), "--steps", "3", "--dtype", dtype, "--logits", "logits")
        logits = np.fromfile(self.folder / "logits", np.float32).reshape(3, len(prompts), -1)
        self.assertEqual(done.stdout, lines(tokens := logits.argmax(2).T.tolist()))
        for i, prompt in enumerate(prompts):
            expected = reference(config, random_weights(config), prompt + tokens[i][:-1])[-3:]
            np.testing.assert_allclose(logits[:, i], expected, atol=tolerance)
        return tokens

    def test_llama_alone_and_in_a_batch(self):
        self.write("model.safetensors", safetensors(random_weights(LLAMA), "BF16"))
        self.check(LLAMA, PROMPTS, "bf16", 0.15)
        self.check(LLAMA, PROMPTS, "f32", 1e-4)
        (tokens,) = self.check(LLAMA, PROMPTS[1:2], "f32", 1e-4)
        self.write("config.json", LLAMA | {"eos_token_id": [200, tokens[1]]})
        stopped = self.llama(lines(PROMPTS[1:2]), "--dtype", "f32").stdout
        self.assertEqual(stopped, lines([tokens[: tokens.index(tokens[1]) + 1]]))

    def test_qwen2_in_two_files(self):
        weights = random_weights(QWEN)
        files = {name: f"part {i % 2}.safetensors" for i, name in enumerate(weights)}
        self.write("model.safetensors.index.json", {"weight_map": files})
        for file in set(files.values()):
            self.write(
                file,
                safetensors({name: x for name, x in weights.items() if files[name] == file}, "F16"),
            )
        self.check(QWEN, PROMPTS, "f32", 1e-4)
        self.check(QWEN, PROMPTS[1:2], "f16", 0.02)

    def test_prompts_as_people_write_them(self):
        self.write("config.json", b"\xef\xbb\xbf" + json.dumps(LLAMA).encode())
        self.write("model.safetensors", safetensors(random_weights(LLAMA)))
        plain, *others = (
            self.llama(text, "--steps", "1").stdout
            for text in (b"5 9\n7\n", b"\xef\xbb\xbf5,9\r\n\r\n 7", b"[5, 9]\n[7]\n")
        )
        self.assertEqual(others, [plain] * 2)
        for text, message in (
            (b"", "no prompt"),
            (b"1 2\n3 101", "line 2: '101' is no token id from 0 to 100"),
            (b"1 -1", "'-1' is no token id"),
            (b"1.5", "'1.5' is no token id"),
            (b"[[1, 2], [3]]", "is no token id"),
            (b"1 " * 200, "max_position_embeddings is 200"),
        ):
            self.assertIn(message, self.llama(text, status=1).stderr.decode())

    def test_a_damaged_or_unsupported_folder_is_explained(self):
        weights = random_weights(LLAMA)
        whole = safetensors(weights)
        configs = [
            (b'{"model_type": "llama",', "parse error at line 1"),
            (b"[]", "expected an object"),
            (LLAMA | {"model_type": "gpt2"}, 'model_type is "gpt2"'),
            (LLAMA | {"hidden_size": None}, "hidden_size is missing"),
            (LLAMA | {"hidden_size": "48"}, "hidden_size must be a positive number"),
            (LLAMA | {"num_key_value_heads": 3}, "must be a multiple of"),
            (LLAMA | {"rope_scaling": {"type": "yarn"}}, 'rope_type is "yarn"'),
            (LLAMA | {"use_sliding_window": True}, "use_sliding_window is true"),
            (LLAMA | {"quantization_config": {}}, "quantized"),
            (
                LLAMA | {"intermediate_size": 1 << 24},
                "has shape [72, 48], but config.json asks for",
            ),
            (LLAMA | {"num_hidden_layers": 1}, "is no part of the model"),
            (LLAMA | {"tie_word_embeddings": False}, "the weights lack lm_head.weight"),
        ]
        files = [
            (b"", "no safetensors file"),
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
            (whole[:-1], "cut short, before the end of"),
            (whole + b"\0", "bytes after its last tensor"),
            (whole.replace(b'"F32"', b'"I32"', 1), 'holds "I32"'),
            (whole.replace(b"[101, 48]", b"[101, 47]"), "do not fit its shape"),
            (whole.replace(b"[0, 19392]", b"[4, 19396]"), "overlap"),
            (whole.replace(b'"shape"', b'"shope"', 1), "'shape' not found"),
        ]
        self.assertIn(b"config.json: there is no such file", self.llama(b"1", status=1).stderr)
        for name, cases in (("config.json", configs), ("model.safetensors", files)):
            for content, message in cases:
                self.write("config.json", LLAMA)
                self.write("model.safetensors", whole)
                self.write(name, content)
                self.assertIn(message, self.llama(b"1", status=1).stderr.decode())
        (self.folder / "model.safetensors").unlink()
        self.write("model.safetensors.index.json", {"weight_map": {"a": "../other"}})
        self.assertIn(b"is not in this folder", self.llama(b"1", status=1).stderr)

    @unittest.skipUnless(
        REAL_MODEL and TORCH_PYTHON and not ON_GPU,
        "set TILEJIT_LLAMA_MODEL to a folder with SmolLM2-135M, and install transformers",
    )
    def test_a_real_model_against_transformers(self):
        model, prompt = Path(REAL_MODEL).resolve(), lines([[504, 3575, 282, 4649, 314]])
        self.run_command(TORCH_PYTHON, "-c", TRANSFORMERS, model, "theirs", stdin=prompt)
        done = self.llama(prompt, "--steps", "4", "--dtype", "f32", "--logits", "ours", model=model)
        ours, theirs = (
            np.fromfile(self.folder / name, np.float32).reshape(4, -1)
            for name in ("ours", "theirs")
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
        self.assertEqual(done.stdout, lines([theirs.argmax(1)]))
