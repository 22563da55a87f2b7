/// Inside the library an error is an exception. api/ turns it into a Status at the boundary.
#pragma once

#include <linnet/status.h>

#include <exception>
#include <initializer_list>
#include <string>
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
