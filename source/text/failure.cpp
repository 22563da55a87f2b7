#include "text/failure.h"

#include <exception>
#include <new>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "text/unicode.h"

namespace linnet::text {
namespace {

/// The message is short enough for std::string to hold it without allocating.
Error outOfMemory() noexcept {
  return {ErrorCode::kOutOfMemory, "out of memory"};
}

Error translateException() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.error;
  } catch (const nlohmann::json::exception& exception) {
    // A value is missing or of the wrong type. The cause follows an id in brackets.
    const std::string_view cause = exception.what();
    return {ErrorCode::kInvalidModel, printable(cause.substr(cause.find(' ') + 1))};
  } catch (const std::bad_alloc&) {
    return outOfMemory();
  } catch (const std::length_error&) {
    return outOfMemory();
  } catch (const std::exception& exception) {
    return {ErrorCode::kInternal, "unexpected exception: " + printable(exception.what())};
  } catch (...) {
    return {ErrorCode::kInternal, "unexpected exception of an unknown type"};
  }
}

}  // namespace

std::string quote(std::string_view name) {
  constexpr size_t kBytesAtEachEnd = 100;
  if (name.size() <= 2 * kBytesAtEachEnd) {
    return "'" + printable(name) + "'";
  }
  return "'" + printable(name.substr(0, kBytesAtEachEnd)) + "..." +
         printable(name.substr(name.size() - kBytesAtEachEnd)) + "'";
}

Error currentError() noexcept {
  try {
    return translateException();
  } catch (...) {
    return outOfMemory();
  }
}

}  // namespace linnet::text
