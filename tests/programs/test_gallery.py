"""The benchmark without a GPU: its programs on the interpreter, and its handling of failures."""

import os
import sys
import time
import unittest

from support import ON_GPU, ROOT, TORCH_PYTHON, ProgramTest, needs_torch

sys.path.insert(0, str(ROOT / "bench"))
from tilebench import targets, workers


@needs_torch
class Gallery(ProgramTest):
    def python(self, *arguments, status=0):
        done = self.run_command(
            TORCH_PYTHON, *arguments, status=status, PYTHONPATH=str(ROOT / "bench")
        )
        return done.stdout.decode()

    def bench(self, *arguments, status=0):
        return self.python("-m", "tilebench", *arguments, status=status)

    @unittest.skipIf(ON_GPU, "runs on the interpreter")
    def test_every_program_is_right_and_every_target_has_one(self):
        lines = self.bench("--interpret").splitlines()
        for target in targets.read():
            verdicts = [line for line in lines if line.startswith(target.case + " ")]
            self.assertRegex("\n".join(verdicts), rf" {target.spelling} right", target)

    @unittest.skipIf(ON_GPU, "runs on the interpreter")
    def test_a_wrong_program_fails_the_run(self):
        # This tile is narrower than the row.
        text = self.bench("--interpret", "^rowmax", "--program", "plain_row_max 8", status=1)
        self.assertIn("plain right | plain_row_max 8 WRONG", text)

    @unittest.skipIf(ON_GPU, "needs no GPU")
    def test_reports_follow_the_selection_and_the_options(self):
        text = self.bench("--report", "^rowsum-8192x8192", "--targets", "--set", "warps=2")
        self.assertIn("plain (plain_row_sum 2048 warps=2)", text)
        self.assertIn("64 threads", text)
        self.assertNotIn("ready", text)

    @unittest.skipIf(ON_GPU, "needs no GPU")
    def test_missed_targets_are_named(self):
        text = self.python(
            "-c",
            """
from pathlib import Path
from tilebench.contest import Outcome
from tilebench.results import Results, read_peers
from tilebench.targets import Target

goals = [Target("c", who, 0.9, "keep", "") for who in ("fast", "slow", "wrong")]
labels = {"fast": ["f"], "slow": ["s"], "wrong": ["w1", "w2"], "a peer": ["p"]}
times = {"fast": 10, "slow": 20, "wrong": 1, "a peer": 9}
outcome = Outcome(labels, ["fast", "slow", "wrong"], {"w2": "WRONG by 1"}, times)
results = Results(goals, Path("times.tsv"), None, None, "")
results.timed("c", outcome)
results.shortfalls()
assert results.finish() == 1
assert read_peers(Path("times.tsv")) == {"c": {"a peer": 9}}
""",
        )
        self.assertRegex(
            text, r"2 of 3 targets fall short\n +c +slow +0.45 < 0.90 +keep\n +c +wrong +0.00"
        )

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_a_race(self):
        self.assertIn("of 2 targets fall short", self.bench("^matmul-1024$", "--rounds", "1"))


class Workers(unittest.TestCase):
    def test_a_crash_or_a_hang_costs_only_its_contestant(self):
        def job(name, left_out):
            if name == "blameless":
                os._exit(3)
            for label, action in (("dies", lambda: os._exit(9)), ("hangs", lambda: time.sleep(60))):
                if name == "bad" and label not in left_out:
                    workers.announce(label, 0.1 if label == "hangs" else 60)
                    action()
            return sorted(left_out)

        self.assertEqual(
            dict(workers.run(job, ["bad", "blameless", "good"], 2, {"good": {"known": "FAILS"}})),
            {
                "bad": ["dies", "hangs"],
                "blameless": "its process ended with status 3",
                "good": ["known"],
            },
        )
