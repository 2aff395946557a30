import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TILEJIT_BUILD_DIR"])
ON_GPU = os.environ["TILEJIT_DEVICE"] != "cpu"
TORCH_PYTHON = os.environ.get("TILEJIT_BENCH_PYTHON") or (
    importlib.util.find_spec("torch") and sys.executable
)
needs_torch = unittest.skipUnless(
    TORCH_PYTHON, "needs PyTorch; TILEJIT_BENCH_PYTHON may name a Python that has it"
)


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_command(self, *command, stdin=b"", status=0, **variables):
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            cwd=self.folder,
            env=os.environ | variables,
            check=False,
        )
        self.assertEqual(
            done.returncode, status, (done.stdout + done.stderr)[-3000:].decode(errors="replace")
        )
        return done

    def example(self, name, *arguments, **options):
        return self.run_command(BUILD / "bin" / name, *arguments, **options)

    def tool(self, name, *arguments, **options):
        return self.run_command(sys.executable, ROOT / "tools" / name, *arguments, **options)
