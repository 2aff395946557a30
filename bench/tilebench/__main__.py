"""Runs the benchmark: ./dev bench [PATTERN ...]."""

import os
import sys

from .arguments import parse

arguments = parse()
# A process that has opened CUDA cannot fork, so this one asks NVML whether there is a GPU.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
try:
    from .modes import main
except ModuleNotFoundError as error:
    sys.exit(
        f"The benchmark needs PyTorch ({error}); TILEJIT_BENCH_PYTHON names the Python to use."
    )
try:
    sys.exit(main(arguments))
except OSError as error:
    sys.exit(str(error))
