"""The build's check of which folder of codegen includes which."""

import unittest

from support import ON_GPU, ROOT, ProgramTest


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Folders(ProgramTest):
    def test_only_what_lies_below_may_be_included(self):
        for name in ("analysis", "schedule", "passes", "emit"):
            (self.folder / name).mkdir()
        script = ROOT / "cmake/codegen_folders.cmake"
        for file, header, is_allowed in (
            ("passes/a.cpp", "schedule/schedule.h", True),
            ("emit/a.cpp", "schedule/annotations.h", True),
            ("lower.cpp", "emit/emit.h", True),
            ("emit/a.cpp", "schedule/schedule.h", False),
            ("schedule/a.h", "passes/passes.h", False),
            ("analysis/a.h", "../schedule/cost.h", False),
            ("passes/a.cpp", "lower.h", False),
            ("common.h", "passes/passes.h", False),
        ):
            with self.subTest(f"{file} includes {header}"):
                (self.folder / file).write_text(f'#include "{header}"\n')
                command = ("cmake", f"-DCODEGEN={self.folder}", "-P", script)
                done = self.run_command(*command, status=0 if is_allowed else 1)
                self.assertEqual(f"codegen/{file} includes" in done.stderr.decode(), not is_allowed)
                (self.folder / file).unlink()
