/// Inside the library an error is an exception. boundary.h turns it into a Status.
#pragma once

#include <linnet/status.h>

#include <exception>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace linnet {

class Failure : public std::exception {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}

  const Error& error() const { return error_; }
  const char* what() const noexcept override { return error_.message().c_str(); }

 private:
  Error error_;
};

[[noreturn]] void throwFailure(ErrorCode code, std::initializer_list<TextPiece> message);

/// Throws a Failure whose message is the pieces joined. Say only what is wrong and what was
/// expected: the node, its operator and its shapes are added by whoever called the operator.
template <typename... Pieces>
[[noreturn]] void fail(ErrorCode code, const Pieces&... message) {
  throwFailure(code, {TextPiece(message)...});
}

/// Refuses a model that breaks its format's rules. A shape rule that fails this way on the shapes
/// of a run is reported as bad input.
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

[[noreturn]] void throwWithin(const Failure& cause, std::initializer_list<TextPiece> subject);

/// Throws the failure again, with the pieces and a colon before its message.
template <typename... Pieces>
[[noreturn]] void failWithin(const Failure& cause, const Pieces&... subject) {
  throwWithin(cause, {TextPiece(subject)...});
}

/// Calls `action`, and names `subject` in any Failure.
template <typename Action>
auto concerning(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (const Failure& failure) {
    failWithin(failure, subject);
  }
}

/// These throw the error of a public function or an extension.
inline void unwrap(const Status& status) {
  if (!status) {
    throw Failure(status.error());
  }
}

template <typename Value>
Value unwrap(Result<Value> result) {
  if (!result) {
    throw Failure(result.error());
  }
  return *std::move(result);
}

}  // namespace linnet
