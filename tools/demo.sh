#!/usr/bin/env bash
# Installs missing packages, builds build/linnet, reads a handwritten digit and times the model.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

install_packages "${build_packages[@]}"
cmake --preset release --log-level=WARNING -DLINNET_BUILD_TESTS=OFF -DLINNET_BUILD_BENCHMARKS=OFF
cmake --build --preset release --parallel "$(nproc)" --target linnet_command

show_and_run() {
  printf '\n$ %s\n' "$*"
  "$@"
}

digits=examples/digits
show_and_run build/linnet run $digits/digits.onnx --input $digits/seven.png \
  --top 3 --labels $digits/labels.txt
show_and_run build/linnet bench $digits/digits.onnx --runs 1000
