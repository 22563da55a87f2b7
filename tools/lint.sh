#!/usr/bin/env bash
# Checks the format and the lint of all C++ and Python. Needs a built release preset.
set -euo pipefail
cd "$(dirname "$0")/.."

git ls-files -z '*.cpp' '*.c' '*.h' '*.hpp' | xargs -0 clang-format --dry-run -Werror

linters=build/linters
if [[ ! -x $linters/bin/mypy ]]; then
  python3 -m venv $linters
  $linters/bin/pip install --quiet ruff==0.17.5 mypy==2.4.1
fi
$linters/bin/ruff check
$linters/bin/ruff format --check
$linters/bin/mypy

# The build's unity files are what is checked, so that the big headers are parsed only a few times.
# All tiers share their kernels' source, so one with vectors and the portable one stand for the rest.
# The commands are GCC's, and Clang lacks some of its flags.
sed 's/ -fno-reorder-blocks-and-partition//' build/compile_commands.json \
  >$linters/compile_commands.json
run-clang-tidy -quiet -j "$(nproc)" -p $linters \
  -extra-arg=-Wno-ignored-optimization-argument -extra-arg=-Wno-unknown-warning-option \
  '^(?!.*(linnet_(sse4|avx512|avx512_vnni)\.dir|/stb\.cpp))'
