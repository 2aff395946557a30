#!/usr/bin/env bash
# Cross-builds for aarch64 on Debian, and tests the result under qemu-user. ./dev test-arm runs it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$1 pip=$2
shift 2
arm=$build/sysroot

# The packages are only unpacked, so the system needs no second architecture.
fetch() {
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State::Lists="$arm/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$arm/cache")
  mkdir -p "$arm/lists/partial" "$arm/cache"
  cd "$arm"
  "${apt[@]}" update
  "${apt[@]}" download "llvm-$(llvm-config --version | cut -d. -f1)-dev" libtinfo6
  for package in *.deb; do dpkg-deb -x "$package" .; done
  ln -sf "$(find "$arm" -name libtinfo.so.6)" libtinfo.so.6
  ln -sf libtinfo.so.6 libtinfo.so
  "$pip" install -q --disable-pip-version-check --target . --only-binary :all: \
    --platform manylinux2014_aarch64 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96
  rm -r ./*.deb lists cache
  touch complete
}
[[ -f $arm/complete ]] || (fetch)

cross=(-G Ninja -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++)
export LDFLAGS="-L$arm -Wl,-rpath-link,$arm"
# Only the headers of fmt and doctest are used, so the host's will do.
cmake -S "$root" -B "$build" "${cross[@]}" -DTILEJIT_LLVM_SYSROOT="$arm" \
  -DTILEJIT_CUDA_INCLUDE_DIR="$arm/nvidia/cu13/include" -DTILEJIT_BUILD_EXAMPLES=OFF \
  -DCMAKE_PREFIX_PATH="/usr/lib/$(gcc -dumpmachine)/cmake" "$@" >/dev/null
cmake --build "$build" --target tilejit tilejit_tests

emulate() {
  TILEJIT_CACHE_DIR=off TILEJIT_NVRTC=$arm/nvidia/cu13/lib/libnvrtc.so.13 \
    qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$arm" "$@"
}
failed=()
suite() {
  echo "== $1"
  emulate "$build/bin/tilejit_tests" --no-intro "${@:2}" || failed+=("$1")
}

# The README's program, built against an installed copy.
installed() {
  local app=$build/app
  rm -rf "$app"
  cmake --install "$build" --prefix "$app/prefix" >/dev/null
  block() { awk -v fence='```'"$1" '$0 == "```" && on { exit } on; $0 == fence { on = 1 }' "$root/README.md"; }
  block cpp >"$app/main.cpp"
  {
    printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(app C CXX)' 'add_executable(app main.cpp)'
    block cmake
  } >"$app/CMakeLists.txt"
  cmake -S "$app" -B "$app/build" "${cross[@]}" -DCMAKE_PREFIX_PATH="$app/prefix" >/dev/null &&
    cmake --build "$app/build" >/dev/null &&
    [[ $(TILEJIT_DEVICE=cpu TILEJIT_ARCH=sm_121 TILEJIT_DUMP=ptx emulate "$app/build/app" 2>"$app/ptx") == "6 15" ]] &&
    grep '^.target sm_121' "$app/ptx"
}

echo "== install"
installed || failed+=(install)
suite NVRTC --test-case='hints feed the tensor view*,a matmul takes the fastest path*'
# Left out: what starts another program, which the host cannot run, and what takes very long.
suite interpreter --source-file='*/language/*,*/compiler/numbers.cpp,*/runtime/tensors.cpp' \
  --source-file-exclude='*/assembler.cpp,*/accuracy.cpp,*/long_kernels.cpp,*/tiling.cpp'
((${#failed[@]} == 0)) || { echo "Failed on aarch64: ${failed[*]}" >&2 && exit 1; }
echo "All passed on aarch64"
