#!/usr/bin/env bash
# Usage: run.sh SECONDS READER...   with readers from onnx, gguf, mnn, lnn, npy and text.
# Needs a built release preset, whose tests and command make the seeds.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tools/packages.sh

install_packages clang libclang-rt-dev llvm
ctest --preset release -R onnx_cases
cmake --preset fuzz
cmake --build --preset fuzz --parallel "$(nproc)"

seed() {
  local reader=$1 corpus=$2 suite
  case $reader in
    onnx)
      find build/python/onnx_cases -name '*.onnx' -exec cp --backup=numbered -t "$corpus" {} +
      ;;&
    onnx | gguf | mnn)
      LINNET_SEED_FOLDER=$corpus build/test/formats_test --gtest_filter="${reader^}*-*Damage*"
      ;;
    lnn)
      for suite in build/test/{ops,passes}*_test build/test/core_test; do
        LINNET_SEED_FOLDER=$corpus $suite
      done
      ;;
    text)
      LINNET_SEED_FOLDER=$corpus build/test/text_test --gtest_filter='Tokenizer*'
      ;;
    npy)
      build/python/bin/python -c '
import sys, numpy
for index, kind in enumerate(["<f4", ">f8", "<f2", "|u1", "|b1", ">i2", "<i8"]):
    numpy.save(f"{sys.argv[1]}/{index}", numpy.ones((2, 3)[: index % 3], kind).T)' "$corpus"
      ;;
  esac
  find "$corpus" -size +16k -type f -delete
}

seconds=$1
for reader in "${@:2}"; do
  folder=build-fuzz/$reader
  if [[ ! -d $folder ]]; then
    mkdir -p "$folder"/{corpus,findings}
    seed "$reader" "$folder/corpus" >/dev/null
  fi
  target=$([[ $reader == npy || $reader == text ]] && echo "$reader" || echo model)
  ASAN_OPTIONS=allocator_may_return_null=1 "build-fuzz/test/fuzz/${target}_fuzzer" \
    -max_total_time="$seconds" -max_len=16384 -timeout=20 -rss_limit_mb=4096 \
    -fork=1 -ignore_crashes=1 -artifact_prefix="$folder/findings/" "$folder/corpus" \
    &>"$folder/log" &
done
wait
tail -n 3 build-fuzz/*/log
! find build-fuzz/*/findings -type f -not -name 'slow-*' | grep .
