"""Building a user's C++ file, and finding its kernels."""

import hashlib
import os
import shlex
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

from . import _native
from ._native import Error, Kernel

# The file's code runs only while a kernel is traced, so it needs no optimising. Hidden symbols keep
# an edited file from using the functions of its former self.
FLAGS = ("-std=c++20", "-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden")
HEADERS = Path(__file__).with_name("include")
LIBRARY = os.fsdecode(_native.library_path())

loading = threading.Lock()
loaded: dict[str, list[Kernel] | Error] = {}


class Kernels:
    """A file's kernels, under the names that they were given: `kernels.scale`, `kernels["a b"]`."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self._kernels = kernels
        for name in {kernel.name for kernel in kernels} - {"_kernels"}:
            if len(found := self._named(name)) == 1:
                self.__dict__[name] = found[0]

    def _named(self, name: str) -> list[Kernel]:
        return [kernel for kernel in self.__dict__.get("_kernels", ()) if kernel.name == name]

    def _trouble(self, name: str) -> str:
        if count := len(self._named(name)):
            return f"the file has {count} kernels named {name!r}; give each a name of its own"
        names = [kernel.name for kernel in self.__dict__.get("_kernels", ())]
        return f"the file has no kernel named {name!r}; it has {', '.join(map(repr, names))}"

    def __getattr__(self, name: str) -> Kernel:
        raise AttributeError(self._trouble(name))

    def __getitem__(self, name: str) -> Kernel:
        if len(found := self._named(name)) != 1:
            raise KeyError(self._trouble(name))
        return found[0]


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def run_compiler(source: Path, command: Sequence[str], text: bytes = b"") -> bytes:
    try:
        done = subprocess.run(command, input=text, capture_output=True, check=False)
    except OSError as error:
        raise Error(
            f"cannot run {command[0]} ({error.strerror}); set CXX to a C++20 compiler"
        ) from None
    messages = done.stderr.decode(errors="replace")
    if done.returncode:
        raise Error(f"{source} does not build:\n{messages}")
    if messages:
        warnings.warn_explicit(messages, UserWarning, str(source), 0)
    return done.stdout


def cache_folder() -> Path | None:
    """Inside the library's disk cache, if that is on and can be written."""
    chosen = os.environ.get("TILEJIT_CACHE_DIR")
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(chosen or f"{caches}/tilejit", "modules").absolute()
    try:
        if chosen != "off":
            folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if chosen != "off" and os.access(folder, os.W_OK) else None


def built_in(
    folder: Path, slot: str, key: str, source: Path, command: list[str], text: bytes
) -> Path:
    """The file is named for its own digest, so damage shows. A slot keeps only its latest build."""
    for path in folder.glob(f"{slot}-{key}-*.so"):
        if path.stem.endswith(digest(path.read_bytes())):
            return path
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        draft = Path(drafts, "kernels.so")
        run_compiler(source, [*command, "-o", str(draft)], text)
        for stale in folder.glob(f"{slot}-*.so"):
            if key not in stale.name:
                stale.unlink(missing_ok=True)
        return draft.replace(folder / f"{slot}-{key}-{digest(draft.read_bytes())}.so")


def load(path: str | os.PathLike[str], flags: Sequence[str] = ()) -> Kernels:
    """Builds a C++ file, unless it is in the cache, and returns its kernels at namespace scope.

    `flags` go to the compiler, which is $CXX or c++.
    """
    source = Path(path).resolve(strict=True)
    if isinstance(flags, str):
        raise TypeError(f"flags must be a list of words, such as {shlex.split(flags)}")
    compiler = [*shlex.split(os.environ.get("CXX") or "c++"), *FLAGS]
    # What the preprocessor makes of it takes in every header and macro.
    text = run_compiler(source, [*compiler, *flags, f"-I{HEADERS}", "-E", "-x", "c++", str(source)])
    command = [
        *compiler,
        "-shared",
        "-Wl,--no-undefined",
        "-x",
        "c++-cpp-output",
        "-",
        "-x",
        "none",
    ]
    command += [LIBRARY, *flags, "-Wno-unused-command-line-argument"]
    slot = digest(*map(os.fsencode, [str(source), *command]))
    key = digest(slot.encode(), text)
    with loading, tempfile.TemporaryDirectory() as scratch:
        if key not in loaded:
            library = built_in(cache_folder() or Path(scratch), slot, key, source, command, text)
            # Opening it again would not run its initialisers again.
            try:
                loaded[key] = _native.kernels_in(os.fsencode(library))
            except Error as error:
                loaded[key] = error
    if isinstance(kernels := loaded[key], Error):
        raise kernels
    if not kernels:
        raise Error(f"{source} defines no tilejit::Kernel at namespace scope")
    return Kernels(kernels)
