/// As in the core library, an error is an exception inside and a Status at the boundary. The text
/// library has its own, since it sees only the public API.
#pragma once

#include <linnet/status.h>

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace linnet::text {

struct Failure {
  Error error;
};

/// A name in single quotes, safe for a terminal, and without its middle if it is very long.
std::string quote(std::string_view name);

/// Throws a Failure whose message is the texts and integers joined.
template <typename... Pieces>
[[noreturn]] void fail(ErrorCode code, const Pieces&... pieces) {
  std::string message;
  const auto append = [&]<typename Piece>(const Piece& piece) {
    if constexpr (std::integral<Piece>) {
      message += std::to_string(piece);
    } else {
      message += piece;
    }
  };
  (append(pieces), ...);
  throw Failure{Error(code, std::move(message))};
}

/// Refuses a model or a tokenizer that breaks its format's rules.
template <typename... Pieces>
void require(bool condition, const Pieces&... message) {
  if (!condition) [[unlikely]] {
    fail(ErrorCode::kInvalidModel, message...);
  }
}

/// Refuses something valid that Linnet cannot do.
template <typename... Pieces>
void requireSupported(bool condition, const Pieces&... message) {
  if (!condition) [[unlikely]] {
    fail(ErrorCode::kUnsupported, message...);
  }
}

template <typename... Pieces>
void requireOption(bool condition, const Pieces&... message) {
  if (!condition) [[unlikely]] {
    fail(ErrorCode::kBadOption, message...);
  }
}

inline void unwrap(const Status& status) {
  if (!status) {
    throw Failure{status.error()};
  }
}

template <typename Value>
Value unwrap(Result<Value> result) {
  if (!result) {
    throw Failure{result.error()};
  }
  return *std::move(result);
}

/// Describes the exception that is being handled.
Error currentError() noexcept;

/// Calls `action`, and puts `subject` before the message of any error.
template <typename Action>
auto concerning(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (...) {
    const Error error = currentError();
    fail(error.code(), subject, ": ", error.message());
  }
}

/// Runs `action`, and gives a Status if it returns nothing and otherwise a Result of its value.
template <typename Action, typename Value = std::invoke_result_t<Action>>
std::conditional_t<std::is_void_v<Value>, Status, Result<Value>> guarded(Action&& action) noexcept {
  try {
    if constexpr (std::is_void_v<Value>) {
      action();
      return {};
    } else {
      return action();
    }
  } catch (...) {
    return currentError();
  }
}

}  // namespace linnet::text
