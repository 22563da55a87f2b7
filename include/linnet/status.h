/// How Linnet reports failure. No exception, abort or print leaves the library.
#pragma once

#include <optional>
#include <string>
#include <utility>

namespace linnet {

/// Later releases may add codes.
enum class ErrorCode {
  kInvalidModel = 1,  ///< The model is damaged, or breaks the rules of its format.
  kUnsupported,       ///< The model is valid, but needs something that Linnet lacks.
  kBadInput,          ///< An input is missing, or has the wrong name, type, shape or values.
  kBadOption,         ///< An option or argument is out of range.
  kOutOfMemory,       ///< An allocation failed, or the memory limit would be passed.
  kIo,                ///< A file could not be read or written.
  kCancelled,         ///< Session::cancel or a callback stopped the run.
  kNotFinite,         ///< The NaN check found a NaN or an infinity.
  kInternal,          ///< A fault in Linnet or in an extension.
};

class Error {
 public:
  Error(ErrorCode code, std::string message) noexcept : code_(code), message_(std::move(message)) {}

  ErrorCode code() const noexcept { return code_; }

  /// Names the cause and, where one is to blame, the node with its operator and shapes.
  const std::string& message() const noexcept { return message_; }

 private:
  ErrorCode code_;
  std::string message_;
};

/// Success, which converts to true, or an Error.
class [[nodiscard]] Status {
 public:
  Status() noexcept = default;
  Status(Error error) noexcept : error_(std::move(error)) {}

  bool ok() const noexcept { return !error_.has_value(); }
  explicit operator bool() const noexcept { return ok(); }

  /// Requires !ok().
  const Error& error() const noexcept { return *error_; }

 private:
  std::optional<Error> error_;
};

/// A value or an Error. `*` and `->` require ok().
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) noexcept : status_(std::move(error)) {}

  bool ok() const noexcept { return value_.has_value(); }
  explicit operator bool() const noexcept { return ok(); }

  /// Requires !ok().
  const Error& error() const noexcept { return status_.error(); }

  T& operator*() & noexcept { return *value_; }
  const T& operator*() const& noexcept { return *value_; }
  T operator*() && { return std::move(*value_); }
  T* operator->() noexcept { return &*value_; }
  const T* operator->() const noexcept { return &*value_; }

 private:
  std::optional<T> value_;
  Status status_;
};

}  // namespace linnet
