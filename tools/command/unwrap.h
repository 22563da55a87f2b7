/// The command handles the API's errors in one place, so it turns them into exceptions.
#pragma once

#include <linnet/status.h>

#include <string_view>
#include <utility>

#include "base/failure.h"

namespace linnet::command {

inline void unwrap(const Status& status) {
  if (!status) {
    throw Failure(status.error());
  }
}

template <typename T>
T unwrap(Result<T> result) {
  if (!result) {
    throw Failure(result.error());
  }
  return *std::move(result);
}

/// Calls `action`, and puts `subject` before the message of any Failure.
template <typename Action>
auto concerning(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (const Failure& failure) {
    fail(failure.error().code(), subject, ": ", failure.error().message());
  }
}

}  // namespace linnet::command
