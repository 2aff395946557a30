"""The package on NumPy's arrays. It must be importable, from a build or from a wheel."""

import ast
import os
import re
import shutil
import tempfile
import unittest
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import tilejit
from tilejit import kernels

SOURCE = Path(__file__).with_name("kernels.cpp")
RANDOM = np.random.default_rng(0)


def random(*shape, dtype=np.float32):
    return RANDOM.uniform(-1, 1, shape).astype(dtype)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


class Ready(unittest.TestCase):
    def test_kernels_that_give_numbers(self):
        a, b, v, w, cube = (
            random(9, 40),
            random(40, 9).T,
            random(40),
            random(80)[::-2],
            random(2, 3, 4, 5),
        )
        q, k = random(1, 2, 5, 16, dtype=np.float16), random(1, 1, 5, 16, dtype=np.float16)
        scores = np.where(np.tri(5), q.astype(float) @ k.astype(float).swapaxes(2, 3) / 4, -np.inf)
        centred = a - a.mean(1, keepdims=True)
        cases = {
            "add": ((a, b), {"tile": (4, 8)}, a + b),
            "add_4d": ((cube, cube), {"axes": "outer"}, 2 * cube),
            "add_by_lanes": ((a, b), {}, a + b),
            "copy": ((b,), {}, b),
            "transpose": ((a,), {}, a.T),
            "diagonal_scale": ((a, w), {"rows": 4}, a * w),
            "row_sum": ((a,), {"tile_k": 16}, a.sum(1)),
            "row_cumsum": ((a,), {}, a.cumsum(1)),
            "sum": ((a,), {}, a.sum().reshape(1)),
            "cumsum": ((v,), {}, v.cumsum()),
            "softmax": ((b,), {}, softmax(b)),
            "layer_norm": (
                (a, w, v),
                {"epsilon": 2},
                centred / np.sqrt(a.var(1)[:, None] + 2) * w + v,
            ),
            "rms_norm": ((a, w), {"epsilon": 2}, a / np.sqrt((a * a).mean(1)[:, None] + 2) * w),
            "matmul": ((a, b.T), {"tile": [16, 16, 16, 2]}, a @ b.T),
            "dual_gemm": ((a, b.T, a.T), {}, (a @ b.T + a @ a.T) ** 2),
            "attention": ((q, k, k), {"causal": True}, softmax(scores) @ k),
        }
        for name, (inputs, options, expected) in cases.items():
            with self.subTest(name):
                out = np.full(expected.shape, np.nan, np.float32)
                getattr(kernels, name)(*inputs, out=out, **options)
                np.testing.assert_allclose(out, expected, atol=1e-3)

    def test_kernels_that_give_positions(self):
        x, values, indices = random(3, 20), np.empty((3, 20), np.float32), np.full((3, 20), -1)
        kernels.row_sort(x, values, indices, descending=True)
        np.testing.assert_array_equal(indices, np.argsort(-x))
        kernels.row_topk(-x, values[:, :2], indices[:, :2])
        np.testing.assert_array_equal(indices[:, :2], np.argsort(x)[:, :2])
        kernels.argmax(x, indices[0, :1])
        self.assertEqual(indices[0, 0], x.argmax())
        for options in ({"temperature": 0}, {"top_k": 1}, {"top_p": 1e-3}):
            kernels.sample(x, abs(random(3)), drawn := np.full(3, -1), **options)
            np.testing.assert_array_equal(drawn, x.argmax(1))

    def test_adamw(self):
        x, grad, means, squares = random(9), random(9), *np.zeros((2, 9), np.float32)
        expected = x * (1 - 0.5 * 0.25) - 0.5 * np.sign(grad)
        kernels.adamw([x], [grad], [means], [squares], 1, learning_rate=0.5, weight_decay=0.25)
        np.testing.assert_allclose([x, means], [expected, 0.1 * grad], atol=1e-5)

    def test_a_token_through_a_paged_cache(self):
        q, k, v = (random(3, 1, 16, dtype=np.float16) for _ in range(3))
        keys, values = np.zeros((2, 2, 16, 1, 16), np.float16)
        angles = np.float32([[0] * 8 + [1] * 8])
        turned = np.concatenate([-k[..., 8:], k[..., :8]], -1)
        kernels.rope_and_cache(
            q, k, v, np.zeros(3, np.int32), angles, keys, values, np.arange(16, 19)
        )
        np.testing.assert_array_equal(keys[1, :3], turned)
        expected = softmax(0.5 * q[:, 0].astype(float) @ turned[:, 0].T) @ v[:, 0]
        out = np.full_like(q, np.nan)
        kernels.paged_decode(q, keys, values, np.ones((3, 1), int), np.full(3, 3), out, scale=0.5)
        np.testing.assert_allclose(out[:, 0], expected, atol=0.003)
        out.fill(np.nan)
        starts = {"query_starts": np.int32([0, 1]), "key_starts": np.int32([0, 3])}
        kernels.attention(q[2:], k, v, out[2:], "bottom_right", 0.5, **starts)
        np.testing.assert_allclose(out[2, 0], expected[2], atol=0.003)
        with self.assertRaisesRegex(tilejit.Error, "causal must be"):
            kernels.attention(q, k, v, out, "left")

    def test_packed_weights(self):
        x, scales = random(2, 64, dtype=np.float16), random(8, 2)
        w, out = RANDOM.integers(0, 16, (8, 64), np.uint8), random(2, 8)
        kernels.quantized_linear(x, w[:, ::2] | w[:, 1::2] << 4, scales, out, "u4", group=32)
        np.testing.assert_allclose(out, x @ (w * scales.repeat(32, 1)).T, atol=0.1)

    def test_experts(self):
        x, gate, up = (random(*n, dtype=np.float16) for n in ((3, 16), (4, 32, 16), (4, 32, 16)))
        down, scores, out = random(4, 16, 32, dtype=np.float16), random(3, 4), random(3, 16)
        kernels.mixture_of_experts(x, gate, up, down, scores, 1, out)
        for token, expert, found in zip(x.astype(float), scores.argmax(1), out, strict=True):
            g = gate[expert] @ token
            inner = g / (1 + np.exp(-g)) * (up[expert] @ token)
            np.testing.assert_allclose(found, down[expert] @ inner, atol=0.02)

    def test_every_function_of_the_headers_is_there(self):
        folder = Path(tilejit.__file__).with_name("include") / "tilejit"
        headers = (folder / "kernels.h").read_text() + (folder / "transformer.h").read_text()
        names = set(re.findall(r"^Call (\w+)\(", headers, re.M))
        self.assertEqual(names, {name for name in vars(kernels) if name[0] != "_"})

    def test_errors_are_exceptions_and_keep_nothing(self):
        x, locked = random(2, 3), np.broadcast_to(np.float32(0), (2, 3))
        for out, kind, message in (
            (random(3, 2), tilejit.Error, r"^softmax: out must have shape \[2, 3\]"),
            (locked, tilejit.Error, "read-only"),
            (np.ones((2, 3), complex), tilejit.Error, "no type for"),
            ([[1, 2]], TypeError, "a tensor with __dlpack__, not list"),
        ):
            with self.assertRaisesRegex(kind, message):
                kernels.softmax(x, out)
        alive = weakref.ref(x)
        del x
        self.assertIsNone(alive())

    def test_the_stubs_have_every_function_and_parameter(self):
        def parameters(functions):
            return {
                f.name: [a.arg for a in f.args.args]
                for f in functions
                if isinstance(f, ast.FunctionDef)
            }

        for module, name in ((tilejit._native, "_native.pyi"), (kernels, "kernels.pyi")):
            native = [x for x in vars(module).values() if type(x).__name__ == "nb_func"]
            # A default stands there as a backslash and a number.
            texts = [x.__nb_signature__[0][0].replace("\\", "") + ": ..." for x in native]
            stubs = ast.parse(Path(tilejit.__file__).with_name(name).read_text())
            self.assertEqual(parameters(stubs.body), parameters(ast.parse("\n".join(texts)).body))


class Load(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(suffix=" a'b")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_kernels_are_callables_with_their_text(self):
        loaded = tilejit.load(SOURCE)
        x, out = random(100) * 9, np.full(100, np.nan)
        arguments = (x, out, np.float32(0.5), "i32", np.int64(64), True)
        loaded.scale(tilejit.cdiv(100, 64), *arguments)
        np.testing.assert_array_equal(out, np.trunc(x) * -0.5)
        marks = np.zeros((2, 3), np.uint64)
        loaded["fill it"]((2, 3), marks, 2**64 - 1)
        self.assertTrue((marks == 2**64 - 1).all())

        built = loaded.scale.compile("sm_80", *arguments, grid=2)
        self.assertIn("tile_load", built.ir())
        self.assertIn("__global__", built.cuda())
        self.assertIn(".entry tj_scale", built.ptx())
        self.assertRegex(built.report(), r"kernels.cpp:\d+: load of argument 0")

        for call, kind, message in (
            (lambda: loaded.scale(*arguments), TypeError, "a grid first"),
            (lambda: loaded.scale((1, 1, 1, 1), *arguments), TypeError, "a grid first"),
            (lambda: loaded.scale(1.5, *arguments), TypeError, "a grid first"),
            (lambda: loaded.scale(1, x), tilejit.Error, "takes 6 arguments"),
            (lambda: loaded.scale(1, x, out, 1, "float", 64, True), tilejit.Error, "is no type"),
            (lambda: loaded.scale(1, x, out, 1, "f32", 0, True), tilejit.Error, "kernels.cpp:"),
            (lambda: loaded["fill it"](1, marks, 2**64), tilejit.Error, "fit in 64 bits"),
            (lambda: loaded["fill it"](1, marks, None), TypeError, "not NoneType"),
            (lambda: loaded.twin, AttributeError, "2 kernels named 'twin'"),
            (lambda: loaded["other"], KeyError, "it has 'scale', 'fill it'"),
        ):
            with self.assertRaisesRegex(kind, message):
                call()

    def test_the_cache_follows_headers_and_survives_damage(self):
        source, header = Path(shutil.copy(SOURCE, self.folder)), self.folder / "offset.h"

        def offset():
            out = np.zeros(1)
            loaded = tilejit.load(source, ["-include", str(header)])
            loaded.scale(1, out, out, 1, "f64", 1, False)
            return out[0], list(self.folder.glob("cache/modules/*"))

        with mock.patch.dict(os.environ, TILEJIT_CACHE_DIR=str(self.folder / "cache")):
            header.write_text("#define OFFSET 1")
            value, (library,) = offset()
            self.assertEqual(value, 1)
            # As in a new process: first with no compile, and then past a damaged file.
            with mock.patch.object(tilejit._load._native, "kernels_in") as opened:
                opened.return_value = tilejit._load.loaded.popitem()[1]
                built_at = library.stat().st_mtime_ns
                self.assertEqual(offset(), (1, [library]))
                self.assertEqual(library.stat().st_mtime_ns, built_at)
                whole = library.read_bytes()
                library.unlink()
                library.write_bytes(whole[:5000])
                tilejit._load.loaded.popitem()
                offset()
                self.assertEqual(
                    len(Path(os.fsdecode(opened.call_args[0][0])).read_bytes()), len(whole)
                )
            header.write_text("#define OFFSET 2")
            value, (newer,) = offset()
            self.assertEqual(value, 2)
            self.assertNotEqual(newer, library)

    def test_a_bad_file_is_explained(self):
        source = self.folder / "bad.cpp"
        with self.assertRaises(FileNotFoundError):
            tilejit.load(source)
        for text, message in (
            ("int x = y;", r"(?s)does not build.*bad.cpp:1"),
            ("int x;", "defines no tilejit::Kernel"),
            (
                '#include <tilejit/kernel.h>\ntilejit::Kernel k("k", [] {}, {.warps = 3});',
                "bad.cpp:2: warps must be",
            ),
        ):
            source.write_text(text)
            with (
                mock.patch.dict(os.environ, TILEJIT_CACHE_DIR="off"),
                self.assertRaisesRegex(tilejit.Error, message),
            ):
                tilejit.load(source)
        with (
            mock.patch.dict(os.environ, CXX="no-compiler"),
            self.assertRaisesRegex(tilejit.Error, "set CXX"),
        ):
            tilejit.load(source)


if __name__ == "__main__":
    unittest.main()
