import csv
import unittest

from support import ON_GPU, ROOT, ProgramTest


class Examples(ProgramTest):
    def test_each_has_help_and_rejects_the_unknown(self):
        for source in (ROOT / "examples").glob("*.cpp"):
            with self.subTest(source.stem):
                self.assertIn(b"Options:", self.example(source.stem, "--help").stdout)
                self.assertIn(
                    b"'--what' is unknown", self.example(source.stem, "--what", status=1).stderr
                )

    def test_bad_sizes_are_named(self):
        for size in ("0", "-3", "12x", "1e3", "99999999999", ""):
            self.assertIn(
                b"-M takes a whole number", self.example("row_sum", "-M", size, status=1).stderr
            )
        self.assertIn(
            b"beyond the limit", self.example("row_sum", "--tile", "300000", status=1).stderr
        )

    def test_each_checks_its_result_and_times_only_a_gpu(self):
        for command in (
            "row_sum -M 33 -K 501 --sweep",
            "add_4d -M 3 -N 10 -K 5 -L 70",
            "vector_add --lanes 300 --values 37",
            "matmul -N 75",
            "diagonal_scale --rows 100 --columns 75 -N 64 --two-streams",
        ):
            with self.subTest(command):
                output = self.example(*command.split()).stdout
                self.assertEqual(b"of the roofline" in output, ON_GPU)
                self.assertEqual(b"not timed" in output, not ON_GPU)

    def test_demo_shows_the_ir(self):
        output = self.example("demo").stdout
        for part in (b"assume_div_by", b"row_sum is right", b"matmul is right"):
            self.assertIn(part, output)

    def test_device_info(self):
        lines = self.example("device_info").stdout.decode().splitlines()
        expected = ["L2CacheSize", "MaxSharedMemoryPerMultiprocessor", "ClockRate"]
        self.assertEqual([line.split(":")[0] for line in lines[1:4]] == expected, ON_GPU)

    def test_copy_bandwidth_writes_its_files_and_shows_hints(self):
        done = self.example(
            "copy_bandwidth", "-N", "48", "--out", "copy", CUDA_TILE_LOGS="CUTILEIR"
        )
        self.assertIn(b"assume_div_by %arg0 divisor=16", done.stderr)
        rows = list(csv.DictReader((self.folder / "copy.csv").read_text().splitlines()))
        self.assertEqual([(row["tile_N"], bool(row["GB/s"])) for row in rows], [("48", ON_GPU)] * 3)
        self.assertEqual((self.folder / "copy.svg").exists(), ON_GPU)

    @unittest.skipIf(ON_GPU, "about machines without a GPU")
    def test_the_interpreter_says_when_it_stands_in(self):
        done = self.example(
            "row_sum", TILEJIT_DEVICE="", CUDA_VISIBLE_DEVICES="", TILEJIT_DUMP="cuda"
        )
        self.assertEqual(done.stderr.count(b"running on the CPU interpreter"), 1)
        self.assertIn(b"__global__", done.stderr)

    def test_a_missing_nvrtc_is_explained(self):
        done = self.example("add_4d", TILEJIT_NVRTC="/nowhere/libnvrtc.so", status=1)
        self.assertIn(b"NVRTC was not found", done.stderr)
