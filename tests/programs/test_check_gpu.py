"""./dev check-gpu, from programs that were built elsewhere."""

import unittest

from support import BUILD, ON_GPU, ROOT, ProgramTest


class CheckGpu(ProgramTest):
    def check(self, *arguments, **options):
        elsewhere = self.folder / "elsewhere"
        if not elsewhere.exists():
            elsewhere.mkdir()
            (elsewhere / "bin").symlink_to(BUILD / "bin")
        command = (ROOT / "dev", "check-gpu", *arguments)
        return self.run_command(*command, TILEJIT_BUILD_DIR=str(elsewhere), **options)

    def page(self):
        return (self.folder / "check-gpu.md").read_text()

    def test_a_workload_and_a_suite(self):
        device = [] if ON_GPU else ["--interpret"]
        self.check(*device, "--only", "dual_gemm_pointwise")
        self.assertRegex(self.page(), r"    N = \d+ .*" + ("roofline" if ON_GPU else "not timed"))
        self.check(*device, "--only", "runtime/reports")
        self.assertIn("| runtime/reports.cpp | passed |", self.page())

    @unittest.skipIf(ON_GPU, "needs no GPU")
    def test_a_gpu_that_computes_nothing_fails(self):
        self.check("--only", "language/shapes", status=1, LD_LIBRARY_PATH=str(BUILD / "mock"))
        self.assertIn("0 of 1 steps passed", self.page())
        self.assertRegex(self.page(), r"(?s)## language/shapes.cpp: FAILED\n\n    .*Status: FAIL")

    @unittest.skipIf(ON_GPU, "needs no GPU")
    def test_what_did_not_run_is_no_pass(self):
        self.check("--interpret", "--seconds", "0", status=1)
        self.assertIn("| row_sum | OUT OF TIME |", self.page())
        self.assertIn(b"no GPU", self.check(status=77, CUDA_VISIBLE_DEVICES="").stderr)
        self.assertIn(b"no step has", self.check("--only", "nothing", status=2).stderr)
