"""Runs the reference workloads, the suites and a short soak on GPU 0, and writes a page."""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("TILEJIT_BUILD_DIR", ROOT / "build")).resolve() / "bin"
NO_GPU = 77
PASSED, FAILED, UNFINISHED = "passed", "FAILED", "OUT OF TIME"
EXAMPLES = ("row_sum", "add_4d", "copy_bandwidth", "vector_add", "matmul", "diagonal_scale")
ATTRIBUTES = "ComputeCapability|MultiprocessorCount|ClockRate|MemoryClockRate|GlobalMemoryBusWidth"


@dataclass
class Step:
    name: str
    command: list[str]
    matrix_side: int = 0  # if it reads three matrices, and writes a fourth
    verdict: str = UNFINISHED
    seconds: float = 0
    output: str = ""

    def run(self, deadline: float) -> None:
        start = time.monotonic()
        if start < deadline:
            # Some examples write files.
            with tempfile.TemporaryDirectory() as folder:
                self.run_in(Path(folder), deadline - start)
        self.seconds = time.monotonic() - start
        print(f"{self.name:40} {self.verdict}", flush=True)

    def run_in(self, folder: Path, seconds: float) -> None:
        (folder / "in").write_text(matrices(self.matrix_side))
        with (folder / "in").open() as source, (folder / "log").open("w") as log:
            try:
                process = subprocess.Popen(
                    [BIN / self.command[0], *self.command[1:]],
                    cwd=folder,
                    stdin=source,
                    stdout=subprocess.DEVNULL if self.matrix_side else log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                self.verdict, self.output = FAILED, str(error)
                return
            try:
                if status := process.wait(seconds):
                    print(f"It ended with status {status}.", file=log)
                self.verdict = FAILED if status else PASSED
            except subprocess.TimeoutExpired:
                pass
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)  # the soak has workers
                    process.wait()
        self.output = (folder / "log").read_text(errors="replace")


def matrices(side: int) -> str:
    """Three of them, as text. A few different rows are quick to make."""
    rows = [" ".join(str((i * j * j + j) % 7 - 3) for j in range(side)) + "\n" for i in range(7)]
    return "".join(
        f"{side} {side}\n" + "".join(rows[(i + first) % 7] for i in range(side))
        for first in range(3 if side else 0)
    )


def workloads(on_gpu: bool) -> list[Step]:
    return [Step(name, [name]) for name in EXAMPLES] + [
        Step(f"dual_gemm_pointwise -N {n}", ["dual_gemm_pointwise", "-N", str(n)], n)
        for n in ((512, 1024, 2048, 4096) if on_gpu else (64,))
    ]


def suites(on_gpu: bool) -> list[Step]:
    """One for each file, so that they share the cores, and a fault on the GPU stops only one."""
    flags = [f"--device={'gpu' if on_gpu else 'cpu'}", "--no-intro", "--no-colors"]
    return [
        Step(name, ["tilejit_tests", *flags, f"--source-file=*tests/{name}"])
        for folder in ("language", "kernels", "runtime", *(["gpu"] if on_gpu else []))
        for path in sorted((ROOT / "tests" / folder).glob("*.cpp"))
        if b"TEST_CASE" in path.read_bytes()
        for name in [f"{folder}/{path.name}"]
    ]


def quoted(text: str) -> str:
    """Indented, so that none of it is read as Markdown."""
    return textwrap.indent("\n".join(text.strip().splitlines()), "    ")


def page(machine: str, timed: list[Step], steps: list[Step]) -> str:
    passed = sum(step.verdict == PASSED for step in steps)
    parts = [
        "# tilejit on this machine",
        quoted(machine),
        f"{passed} of {len(steps)} steps passed.",
        "| Step | Result | Seconds |\n|---|---|---:|\n"
        + "\n".join(f"| {s.name} | {s.verdict} | {s.seconds:.0f} |" for s in steps),
        "## Reference workloads",
        "The roofline is this card's peak bandwidth or arithmetic, whichever limits the workload,\n"
        "at the clocks that the driver reports.",
    ]
    for step in timed:
        parts += [f"### {step.name}", quoted(step.output)]
    for step in steps:
        if step.verdict != PASSED and step.output and step not in timed:
            parts += [f"## {step.name}: {step.verdict}", quoted(step.output[-6000:])]
    return "\n\n".join(parts) + "\n"


def describe_machine(device_info: str) -> str:
    name, *attributes = device_info.splitlines()
    settings = ("TILEJIT_AS_SM", "TILEJIT_REGROUP", "TILEJIT_NVRTC")
    return "\n".join(
        [
            name,
            *(line for line in attributes if re.match(ATTRIBUTES, line)),
            f"Host: {platform.platform()}, {os.cpu_count()} cores",
            *(f"{key}={os.environ[key]}" for key in settings if key in os.environ),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev check-gpu", description=__doc__)
    parser.add_argument("--out", type=Path, default="check-gpu.md", help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=570, help="for all (default: %(default)s)")
    parser.add_argument("--only", default="", metavar="TEXT", help="the steps with it in the name")
    parser.add_argument("--interpret", action="store_true", help="run small, with no GPU")
    arguments = parser.parse_args()
    start, on_gpu = time.monotonic(), not arguments.interpret

    def chosen(steps: list[Step]) -> list[Step]:
        return [step for step in steps if arguments.only in step.name]

    def after(share: float) -> float:
        return start + share * float(arguments.seconds)

    soak = Step("soak", ["soak", "--seconds", str(max(arguments.seconds // 10, 1))])
    timed, tests = chosen(workloads(on_gpu)), chosen(suites(on_gpu))
    last = chosen([soak] if on_gpu else [])
    if not (steps := timed + tests + last):
        parser.error(f"no step has {arguments.only!r} in its name")

    os.environ["TILEJIT_DEVICE"] = "cuda:0" if on_gpu else "cpu"
    info = subprocess.run([BIN / "device_info"], capture_output=True, text=True, check=False)
    if info.returncode:
        print(f"There is no GPU to check: {info.stderr.strip()}", file=sys.stderr)
        return NO_GPU
    machine = describe_machine(info.stdout)
    arguments.out.touch()  # a bad path is found before the run

    # What is timed has the GPU to itself. A step that hangs leaves time for the other kinds.
    for step in timed:
        step.run(after(0.35))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(lambda step: step.run(after(0.85)), tests))
    for step in last:
        step.run(after(1))

    arguments.out.write_text(page(machine, timed, steps))
    print(f"Wrote {arguments.out}")
    return int(any(step.verdict != PASSED for step in steps))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"check-gpu: {error}")
