"""The package with PyTorch: on the GPU if the tests are, and else on the interpreter."""

import functools
import os
import runpy
import unittest
from pathlib import Path

import tilejit
import tilejit.torch
import torch
import torch.nn.functional as F

DEVICE = os.environ["TILEJIT_DEVICE"]
EXAMPLE = Path(__file__).parents[3] / "examples/interop/torch_operator.py"
torch.manual_seed(0)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


class Tensors(unittest.TestCase):
    def test_types_and_strides_that_numpy_lacks(self):
        for dtype in (torch.bfloat16, torch.float8_e4m3fn):
            x, out = random(8, 5, dtype=dtype).T[1:], random(8, 4, dtype=dtype)
            tilejit.kernels.transpose(x, out)
            self.assertTrue(torch.equal(out.float(), x.float().T))

    def test_what_has_no_plain_memory_is_an_exception(self):
        for x in (torch.empty(2, 2, device="meta"), torch.eye(2).to_sparse(), torch.eye(2) * 1j):
            with self.assertRaises((RuntimeError, BufferError)):
                tilejit.kernels.copy(x, x)

    @unittest.skipIf(DEVICE == "cpu", "needs a GPU")
    def test_the_current_stream_and_graph_capture(self):
        a, b, out = random(70, 1001).half(), random(1001, 90).half(), random(70, 90)
        torch.cuda.synchronize()
        tilejit.kernels.matmul(a, b, out, (64, 64, 64, 4))
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            a.mul_(2)
            tilejit.kernels.matmul(a, b, out, (64, 64, 64, 4))
            torch.testing.assert_close(out, a.float() @ b.float(), atol=0.01, rtol=0.001)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            tilejit.kernels.matmul(a, b, out, (64, 64, 64, 4))
        a.neg_()
        graph.replay()
        torch.testing.assert_close(out, a.float() @ b.float(), atol=0.01, rtol=0.001)


class Operators(unittest.TestCase):
    def test_the_example(self):
        example = runpy.run_path(EXAMPLE)
        example["main"]()
        torch.library.opcheck(example["swiglu"], (random(3, 5).requires_grad_(), random(3, 5)))

    def check_with_gradients(self, result, expected, leaves, tolerance):
        grad = torch.randn_like(result)
        torch.testing.assert_close(
            (result, *torch.autograd.grad(result, leaves, grad)),
            (expected, *torch.autograd.grad(expected, leaves, grad)),
            atol=tolerance,
            rtol=tolerance,
        )

    def check_ready(self, ours, theirs, *inputs):
        leaves = [
            x.requires_grad_() for x in inputs if torch.is_tensor(x) and x.is_floating_point()
        ]
        self.check_with_gradients(ours(*inputs), theirs(*inputs), leaves, 1e-4)
        torch.library.opcheck(ours, inputs)

    def test_the_norms(self):
        x, weight, bias = random(3, 2, 20).transpose(0, 1), random(20), random(20)
        self.check_ready(
            tilejit.torch.rms_norm, lambda x, w, e: F.rms_norm(x, [20], w, e), x, weight, 0.5
        )
        self.check_ready(
            tilejit.torch.layer_norm, lambda x, w, b: F.layer_norm(x, [20], w, b), x, weight, bias
        )

    def test_cross_entropy(self):
        theirs = functools.partial(F.cross_entropy, reduction="none")
        targets = torch.tensor([3, -100, 19], device=DEVICE)
        self.check_ready(tilejit.torch.cross_entropy, theirs, random(3, 20), targets)

    def test_attention(self):
        q, k, v = (
            random(2, heads, 20, 24, dtype=torch.float16).requires_grad_() for heads in (4, 2, 2)
        )
        result = tilejit.torch.attention(q, k, v, True, 0.3)[0]
        expected = F.scaled_dot_product_attention(
            q.float(), k.float(), v.float(), is_causal=True, scale=0.3, enable_gqa=True
        ).half()
        self.check_with_gradients(result, expected, (q, k, v), 0.01)
        torch.library.opcheck(tilejit.torch.attention, (q, k, v, True, 0.3))

    def test_one_that_mutates(self):
        @tilejit.torch.operator("test::double", mutates=["x"])
        def double(x: torch.Tensor) -> None:
            tilejit.kernels.add(x, x, x)

        double(x := torch.ones(3, device=DEVICE))
        self.assertEqual(x.tolist(), [2, 2, 2])
        torch.library.opcheck(double, (x,))


if __name__ == "__main__":
    unittest.main()
