import importlib.util
import io
import sys
import zipfile

import numpy as np
from support import ON_GPU, ROOT, ProgramTest

HAS_PEERS = ON_GPU and importlib.util.find_spec("torch")
INPUT = "2 2\n1 2\n3 4\n2 2\n0.5 0\n0 -1\n2 2\n1 0\n0 300\n"
OUTPUT = b"2 2\n2.25 357604\n20.25 1430416\n"
SAVED_AS = {
    "plain": INPUT.encode(),
    "crlf and bom": INPUT.replace("\n", "\r\n").encode("utf-8-sig"),
    "lone cr": INPUT.replace("\n", "\r").encode(),
    "utf-16": INPUT.encode("utf-16"),
    "tabs and blanks": INPUT.replace(" ", " \t\u00a0").replace("\n", "  \n\n ").encode(),
    "comments": ("# größe → 2\n" + INPUT.replace("3 4\n", "  # row\n3 4 # end\n") + "#").encode(),
    "exponents": INPUT.replace("300", "+3.0E+2").replace("0.5 0", ".5 1e-400").encode(),
    "no final newline": INPUT.rstrip().encode(),
}


class Text(ProgramTest):
    def test_files_read_the_same_however_they_were_saved(self):
        for name, data in SAVED_AS.items():
            with self.subTest(name):
                self.assertEqual(
                    self.example("dual_gemm_pointwise", "-N", "2", stdin=data).stdout, OUTPUT
                )
                result = self.tool("dual_gemm.py", "--with", "numpy", stdin=data).stdout
                self.assertEqual(
                    np.load(io.BytesIO(result)).tolist(), [[2.25, 357604], [20.25, 1430416]]
                )

    def test_bad_input_names_its_line_and_writes_nothing(self):
        for text, message in (
            ("", "line 1: the input ends before matrix A"),
            (INPUT.replace("3 4", "3"), "line 3: row 2 of matrix A has 1 values, not 2"),
            (INPUT.replace("3 4", "3 4 5"), "line 3: row 2 of matrix A has 3 values, not 2"),
            (INPUT.replace("2 2\n0.5", "3 3\n0.5"), "line 4: matrix B is 3 x 3, but N is 2"),
            (INPUT.replace("0.5", "0,5").replace("\n", "\r\n"), "line 5: '0,5' is not a number"),
            (INPUT.replace("0.5", "nan"), "line 5: 'nan' is not a number"),
            (INPUT.replace("300", "65520"), "line 9: 65520 is beyond f16"),
            (INPUT.replace("300", "-1e999"), "line 9: -1e999 is beyond f16"),
            (INPUT[:-6], "line 8: the input ends after 1 of the 2 rows of matrix C"),
            (INPUT + "1\n", "line 10: there is more"),
            ("99999999999999999999 99999999999999999999\n", "line 1: matrix A is 9999"),
            ("2.0 2\n", "line 1: expected the header of matrix A"),
        ):
            with self.subTest(message):
                done = self.example("dual_gemm_pointwise", "-N", "2", stdin=text.encode(), status=1)
                self.assertIn(message, done.stderr.decode())
                self.assertEqual(done.stdout, b"")

    def test_f16_output_rounds_and_refuses_to_overflow(self):
        small = INPUT.replace("300", "30").encode()
        done = self.example("dual_gemm_pointwise", "--out", "f16", stdin=small)
        self.assertEqual(done.stdout, b"2 2\n2.25 3364\n20.25 13456\n")
        done = self.example("dual_gemm_pointwise", "--out", "f16", stdin=INPUT.encode(), status=1)
        self.assertIn(b"beyond f16; use --out f32", done.stderr)


class Tools(ProgramTest):
    def test_every_route_agrees(self):
        self.tool("convert.py", "--random", "100", "in.npz")
        self.tool("convert.py", "in.npz", "in.dat")
        text, arrays = ((self.folder / name).read_bytes() for name in ("in.dat", "in.npz"))
        (self.folder / "w.dat").write_bytes(
            self.example("dual_gemm_pointwise", "-N", "100", stdin=text).stdout
        )
        for peer in ("numpy", "tilejit", *(("eager", "inductor", "triton") if HAS_PEERS else ())):
            with self.subTest(peer):
                (self.folder / "w.npy").write_bytes(
                    self.tool("dual_gemm.py", "-N", "100", "--with", peer, stdin=arrays).stdout
                )
                self.tool("validate.py", "w.dat", "w.npy", "-atol", "0.01")

    def test_validate_finds_differences(self):
        for name, values in {
            "a": [[1, 2]],
            "b": [[1, 2.75]],
            "nan": [[1, np.nan]],
            "tall": [[1], [2]],
        }.items():
            np.save(self.folder / name, values)
        self.tool("validate.py", "a.npy", "b.npy", "-atol", "0.8")
        self.assertIn(
            b"first [0, 1]",
            self.tool("validate.py", "a.npy", "b.npy", "-atol", "0.7", status=1).stdout,
        )
        self.tool("validate.py", "nan.npy", "nan.npy", "-atol", "0.8", status=1)
        self.assertIn(
            b"shapes differ", self.tool("validate.py", "a.npy", "tall.npy", status=1).stdout
        )

    def test_bad_arrays_are_named(self):
        def archive(**arrays):
            buffer = io.BytesIO()
            np.savez(buffer, **arrays)
            return buffer.getvalue()

        x = np.ones((2, 2))
        for data, message in (
            (archive(A=x, B=x), "lacks C"),
            (archive(A=x, B=x, C=x * 1e6), "C[0, 0] is 1000000.0"),
            (archive(A=x, B=np.ones((3, 3)), C=x), "B is 3 x 3, but N is 2"),
            (archive(A=x, B=x, C=x)[:100], "cannot be read"),
        ):
            done = self.tool("dual_gemm.py", "-N", "2", stdin=data, status=2)
            self.assertIn(message, done.stderr.decode())
            self.assertEqual(done.stdout, b"")

    def test_a_damaged_archive_is_named_or_read_right(self):
        sys.path.insert(0, str(ROOT / "tools"))
        from matrices import BadInputError, parse_numpy

        x, buffer = np.arange(9.0).reshape(3, 3), io.BytesIO()
        np.savez_compressed(buffer, A=x, B=x, C=x)
        whole, refused = buffer.getvalue(), 0
        for i in range(len(whole)):
            try:
                found = parse_numpy(whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :])
                np.testing.assert_array_equal(found, [x, x, x])
            except BadInputError:
                refused += 1
        self.assertGreater(refused, len(whole) / 2)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name in "ABC":
                archive.writestr(f"{name}.npy", "1 2 3")
        with self.assertRaisesRegex(BadInputError, "A in the .npz is no array"):
            parse_numpy(buffer.getvalue())
