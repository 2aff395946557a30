"""Runs the tests in this folder: run.py BUILD_FOLDER cpu|gpu."""

import importlib.util
import os
import subprocess
import sys
import unittest
from pathlib import Path

SKIPPED = 77

build, device = Path(sys.argv[1]).resolve(), sys.argv[2]
os.environ["TILEJIT_BUILD_DIR"] = str(build)
os.environ["TILEJIT_DEVICE"] = "cuda:0" if device == "gpu" else "cpu"
if subprocess.run([build / "bin/device_info"], stdout=subprocess.DEVNULL, check=False).returncode:
    sys.exit(SKIPPED if device == "gpu" and os.environ.get("TILEJIT_REQUIRE_GPU") != "1" else 1)
if not importlib.util.find_spec("numpy"):
    print("These tests need NumPy, which ./dev test installs.")
    sys.exit(SKIPPED)
unittest.main(None, argv=["", "discover", str(Path(__file__).parent), *sys.argv[3:]])
