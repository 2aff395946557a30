"""The programs in the manual are built from its pages, and run."""

import os
import shutil
import unittest
from pathlib import Path

from support import BUILD, ON_GPU, ROOT, ProgramTest, code_blocks


class Docs(ProgramTest):
    def build(self, text):
        (self.folder / "main.cpp").write_text(text)
        library = BUILD / "lib/libtilejit.so"
        self.run_command(
            *(
                os.environ.get("CXX", "c++"),
                "-std=c++20",
                "-Wall",
                "-Wextra",
                "-Werror",
                "main.cpp",
            ),
            *(f"-I{ROOT}/include", library, f"-Wl,-rpath,{library.parent}", "-o", "main"),
        )

    def build_with_checks(self, page):
        files = ("docs_support.inc", f"{page}_checks.inc")
        checks = [Path(__file__).with_name(name).read_text() for name in files]
        self.build("\n".join([*code_blocks(f"docs/{page}.md", "cpp"), *checks]))

    def test_recipes(self):
        self.build_with_checks("recipes")
        self.run_command("./main", TILEJIT_NOTICES="error", TILEJIT_DUMP="cuda")

    def test_tutorial(self):
        self.build_with_checks("tutorial")
        for _ in ("tuning", "with the saved choice"):
            output = self.run_command("./main").stdout.decode()
            self.assertEqual(output, code_blocks("docs/tutorial.md", "text")[-1])
        self.assertTrue((self.folder / "choices.json").exists())

    @unittest.skipUnless(shutil.which("nvcc"), "needs a CUDA toolkit")
    def test_export(self):
        self.build(code_blocks("docs/export.md", "cpp")[0])
        self.run_command("./main")
        (self.folder / "app.c").write_text(code_blocks("docs/export.md", "c")[0])
        toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
        for command in code_blocks("docs/export.md", "sh"):
            self.run_command("sh", "-ec", command, CUDA_HOME=str(toolkit))
        self.assertNotRegex(self.run_command("ldd", "app").stdout, b"tilejit|nvrtc")
        if ON_GPU:
            self.assertEqual(self.run_command("./app").stdout, b"0 1998\n")
