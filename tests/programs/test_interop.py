import re
import shutil
import unittest

from support import BUILD, ON_GPU, ROOT, ProgramTest


def needs_program(name):
    return unittest.skipUnless(
        ON_GPU and (BUILD / "bin" / name).exists(), f"needs a GPU and {name}"
    )


class Interop(ProgramTest):
    @needs_program("beside_cublas")
    def test_beside_cublas(self):
        self.assertIn(b"are right", self.example("beside_cublas").stdout)

    @needs_program("sharded_matmul")
    def test_sharded_with_nccl(self):
        self.assertIn(b"is right", self.example("sharded_matmul", "-N", "200", "-K", "1001").stdout)

    @unittest.skipUnless(ON_GPU and shutil.which("compute-sanitizer"), "needs compute-sanitizer")
    def test_the_sanitizer_points_at_the_line_of_a_stray_store(self):
        lines = (ROOT / "tests/gpu/driver.cpp").read_text().splitlines()
        line = next(i for i, text in enumerate(lines, 1) if text.endswith("// the stray store"))
        done = self.run_command(
            *("compute-sanitizer", BUILD / "bin/tilejit_tests", "--device=gpu", "--no-skip"),
            "--test-case=child: a stray store",
            status=1,
            TILEJIT_LINE_INFO="on",
        )
        self.assertRegex(
            done.stdout.decode(), re.compile(rf"Invalid.*tj_test.*driver.cpp:{line}\b", re.S)
        )

    @unittest.skipIf(ON_GPU, "uses the mock driver")
    def test_a_driver_that_cannot_be_used_is_explained_and_the_interpreter_stands_in(self):
        for mode, reason in (("old", b"too old; update it"), ("dead", b"did not start")):
            driver = {"LD_LIBRARY_PATH": str(BUILD / "mock"), "MOCK_CUDA": mode}
            self.assertIn(reason, self.example("demo", TILEJIT_DEVICE="", **driver).stderr)
            refused = self.example("demo", TILEJIT_DEVICE="cuda:0", status=1, **driver)
            self.assertIn(reason, refused.stderr)
