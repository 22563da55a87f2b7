#!/usr/bin/env bash
# Installs missing packages, builds everything in build/ and runs the tests.
# Arguments go to CMake's configure step.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

install_packages "${build_packages[@]}" "${test_packages[@]}"
cmake --preset release "$@"
cmake --build --preset release --parallel "$(nproc)"
ctest --preset release --parallel "$(nproc)"
