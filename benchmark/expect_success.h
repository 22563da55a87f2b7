#pragma once

#include <linnet/status.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace linnet {

/// A benchmark has nothing to measure after an error, so these end the program with its message.
inline void expectSuccess(const Status& status) {
  if (!status) {
    std::fprintf(stderr, "%s\n", status.error().message().c_str());
    std::_Exit(1);
  }
}

template <typename T>
T expectSuccess(Result<T> result) {
  expectSuccess(result ? Status() : Status(result.error()));
  return *std::move(result);
}

}  // namespace linnet
