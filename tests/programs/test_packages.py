"""Each way of getting the library builds the README's program, in a project of its own."""

import json
import re
import resource
import shutil
import unittest

from support import BUILD, ON_GPU, ROOT, ProgramTest, code_blocks

OTHER_LLVM = """
#include <llvm/Support/CommandLine.h>
llvm::cl::opt<bool> flag("flag");
const bool parsed = [] {
  const char* arguments[] = {"app", "--flag"};
  return llvm::cl::ParseCommandLineOptions(2, arguments) && flag ? true : throw 1;
}();
"""


def configured(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Packages(ProgramTest):
    def configure(self, cmake, *options):
        (self.folder / "main.cpp").write_text(code_blocks("README.md", "cpp")[0])
        (self.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(app CXX)\nadd_executable(app main.cpp)\n"
            + cmake
        )
        compiler = configured("CMAKE_CXX_COMPILER")
        self.run_command("cmake", "-S.", "-Bapp", *options, CXX=compiler)

    def build_and_run(self, cmake, *options):
        self.configure(cmake, *options)
        self.run_command("cmake", "--build", "app", "--parallel", "2")
        done = self.run_command("app/app", TILEJIT_DUMP="ptx")
        self.assertEqual(done.stdout, b"6 15\n")
        self.assertIn(b".entry tj_row_sum", done.stderr)

    def install(self):
        self.run_command("cmake", "--install", BUILD, "--prefix", "first")
        return (self.folder / "first").rename(self.folder / "moved")

    def test_installed(self):
        prefix = self.install()
        self.build_and_run(code_blocks("README.md", "cmake")[0], f"-DCMAKE_PREFIX_PATH={prefix}")
        for file in [*prefix.rglob("*.cmake"), *prefix.rglob("*.h")]:
            self.assertNotRegex(file.read_text(), rf"{re.escape(str(ROOT))}|llvm|<fmt/|<cuda")

    def test_a_file_with_one_kernel_compiles_in_3_seconds(self):
        (self.folder / "main.cpp").write_text(code_blocks("README.md", "cpp")[0])
        compiler = configured("CMAKE_CXX_COMPILER")

        def seconds():
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            self.run_command(compiler, "-std=c++20", "-O2", "-c", f"-I{ROOT}/include", "main.cpp")
            return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

        # Other tests share the cores.
        self.assertLess(min(seconds() for _ in range(3)), 3)

    def test_archive(self):
        self.run_command("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", ".")
        (archive,) = self.folder.glob("tilejit-*.tar.gz")
        self.run_command("tar", "xf", archive)
        prefix = str(archive).removesuffix(".tar.gz")
        self.build_and_run(code_blocks("README.md", "cmake")[0], f"-DCMAKE_PREFIX_PATH={prefix}")

    def test_fetched_from_git(self):
        origin = self.folder / "origin"
        for part in ("cmake", "include", "dsl", "codegen", "runtime", "kernels"):
            shutil.copytree(ROOT / part, origin / part)
        shutil.copy(ROOT / "CMakeLists.txt", origin)
        git = ("git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost")
        for command in ("init --initial-branch=main", "add .", "commit --no-gpg-sign -m all"):
            self.run_command(*git, *command.split())
        cmake = code_blocks("docs/install.md", "cmake")[1].replace("<URL>", origin.as_uri())
        self.configure(
            cmake,
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            "-DCMAKE_UNITY_BUILD=ON",
            "-DCMAKE_UNITY_BUILD_BATCH_SIZE=32",
            "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON",
            *(
                f"-D{x}={configured(x)}"
                for x in ("TILEJIT_CUDA_INCLUDE_DIR", "TILEJIT_LLVM_CONFIG")
            ),
        )
        for entry in json.loads((self.folder / "app/compile_commands.json").read_text()):
            is_ours = "/app.dir/" not in entry["command"]
            self.assertEqual(" -O2 " in entry["command"], is_ours, entry["command"])
        # A build type with no flags is quicker to build.
        self.build_and_run(cmake, "-DCMAKE_BUILD_TYPE=None")

    def test_the_soname_follows_the_code_of_the_headers(self):
        for part in ("cmake", "include"):
            shutil.copytree(ROOT / part, self.folder / part)
        (self.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(name NONE)\nadd_custom_target(tilejit)\n"
            'include(cmake/soname.cmake)\nmessage("libtilejit.so.${interface}")\n'
        )

        def name_with(old, new):
            header = self.folder / "include/tilejit/options.h"
            header.write_text(header.read_text().replace(old, new))
            return self.run_command("cmake", "-S.", "-Bname").stderr.decode().strip()

        built = (BUILD / "lib/libtilejit.so").resolve().name
        self.assertEqual(name_with("/// ", "/// A new comment. "), built)
        self.assertNotEqual(name_with("int warps", "long warps"), built)

    def test_beside_another_llvm(self):
        prefix = self.install()
        symbols = self.run_command("nm", "-DC", prefix / "lib/libtilejit.so").stdout
        self.assertNotRegex(symbols, rb"(?m)^\w+ \w (llvm|fmt)::|U llvm::")

        def ask(*flags):
            answer = self.run_command(configured("TILEJIT_LLVM_CONFIG"), *flags).stdout
            return answer.decode().strip()

        (self.folder / "other.cpp").write_text(OTHER_LLVM)
        self.build_and_run(
            code_blocks("README.md", "cmake")[0]
            + "target_sources(app PRIVATE other.cpp)\n"
            + f"target_include_directories(app PRIVATE {ask('--includedir')})\n"
            + f"target_link_libraries(app PRIVATE {ask('--link-shared', '--libfiles')})\n",
            f"-DCMAKE_PREFIX_PATH={prefix}",
        )
