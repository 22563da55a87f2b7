/// The command reports errors in one place, so it turns the API's into exceptions.
#pragma once

#include <linnet/status.h>

#include <stdexcept>
#include <string_view>
#include <utility>

#include "command/text.h"

namespace linnet::command {

/// ErrorCode::kBadOption means wrong usage, and any other code a refusal.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const Error& error) : std::runtime_error(error.message()), code_(error.code()) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

template <typename... Pieces>
[[noreturn]] void fail(ErrorCode code, const Pieces&... message) {
  throw Failure(Error(code, concat(message...)));
}

template <typename... Pieces>
void requireOfInput(bool condition, const Pieces&... message) {
  if (!condition) {
    fail(ErrorCode::kBadInput, message...);
  }
}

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
    fail(failure.code(), subject, ": ", failure.what());
  }
}

}  // namespace linnet::command
