"""The Python package, as the build leaves it. wheels.py tests it as pip installs it."""

import sys
import unittest

from support import BUILD, ON_GPU, ROOT, TORCH_PYTHON, ProgramTest, code_blocks, needs_torch

CASES, EXAMPLES = ROOT / "tests/programs/package", ROOT / "examples/interop"


@unittest.skipUnless(any(BUILD.glob("python/tilejit/_native.*.so")), "needs TILEJIT_BUILD_PYTHON")
class Package(ProgramTest):
    def python(self, program, *arguments, **variables):
        done = self.run_command(program, *arguments, PYTHONPATH=str(BUILD / "python"), **variables)
        return done.stdout.decode()

    @unittest.skipIf(ON_GPU, "runs on the interpreter")
    def test_numpy(self):
        self.python(sys.executable, CASES / "numpy_cases.py")

    @unittest.skipIf(ON_GPU, "runs on the interpreter")
    def test_the_manual(self):
        (self.folder / "kernels.cpp").write_text(code_blocks("docs/python.md", "cpp")[0])
        output = self.python(
            sys.executable, "-c", "".join(code_blocks("docs/python.md", "python")[:2])
        )
        self.assertIn("[0. 2. 4. 6.]", output)

    @unittest.skipIf(ON_GPU, "uses the mock driver")
    def test_streams(self):
        self.python(
            sys.executable,
            CASES / "mock_cases.py",
            LD_LIBRARY_PATH=str(BUILD / "mock"),
            MOCK_CUDA="hmm",
        )

    @needs_torch
    def test_pytorch(self):
        self.python(TORCH_PYTHON, CASES / "torch_cases.py")

    @needs_torch
    def test_a_sharded_layer(self):
        count = "gpu" if ON_GPU else "2"
        launcher = (
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            count,
            "--standalone",
            "--local-addr",
            "127.0.0.1",
        )
        output = self.python(
            TORCH_PYTHON, *launcher, EXAMPLES / "sharded_layer.py", GLOO_SOCKET_IFNAME="lo"
        )
        self.assertIn("the layer is right", output)
