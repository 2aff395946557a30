"""For ./dev wheel: installs the package as users do, and tests it outside the checkout.

Each way builds the whole library, which is why ./dev test leaves this out. The way through git
takes what is committed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NVRTC_IS_THE_WHEELS = """
import sys, numpy, tilejit
x = numpy.ones(1)
tilejit.load("package/kernels.cpp").scale.compile("sm_80", x, x, 1, "f64", 1, False).ptx()
lines = [line for line in open("/proc/self/maps") if "libnvrtc" in line or "libtilejit" in line]
paths = {line.split(None, 5)[5] for line in lines}
assert len(paths) == 3 and all(path.startswith(sys.prefix) for path in paths), paths
"""


def check(way, folder):
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "TILEJIT_NVRTC")}
    variables["TILEJIT_CACHE_DIR"] = str(folder / "cache")

    def python(*arguments):
        subprocess.run(
            [folder / "venv/bin/python", *arguments], cwd=folder, env=variables, check=True
        )

    venv.create(folder / "venv", with_pip=True)
    if way == "wheel":
        python("-m", "pip", "wheel", "-q", "--no-deps", ROOT)
    source = next(folder.glob("*.whl")) if way == "wheel" else f"git+{ROOT.as_uri()}"
    python("-m", "pip", "install", "-q", source, "numpy")
    shutil.copytree(ROOT / "tests/programs/package", folder / "package")
    python("package/numpy_cases.py")
    python("-c", NVRTC_IS_THE_WHEELS)
    print(f"The package works when it is installed from {source}")


for way in sys.argv[1:] or ("wheel", "git"):
    if way not in ("wheel", "git"):
        sys.exit("usage: ./dev wheel [wheel] [git]")
    with tempfile.TemporaryDirectory() as folder:
        check(way, Path(folder).resolve())
