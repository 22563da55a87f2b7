#include "base/boundary.h"

#include <exception>
#include <new>
#include <stdexcept>

#include "base/failure.h"

namespace linnet {
namespace {

/// The message is short enough for std::string to hold it without allocating.
Error outOfMemory() noexcept {
  return {ErrorCode::kOutOfMemory, "out of memory"};
}

Error translateException() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.error();
  } catch (const std::bad_alloc&) {
    return outOfMemory();
  } catch (const std::length_error&) {
    return outOfMemory();
  } catch (const std::exception& exception) {
    return {ErrorCode::kInternal, concat("unexpected exception: ", printable(exception.what()))};
  } catch (...) {
    return {ErrorCode::kInternal, "unexpected exception of an unknown type"};
  }
}

}  // namespace

Error currentError() noexcept {
  try {
    return translateException();
  } catch (...) {
    return outOfMemory();
  }
}

}  // namespace linnet
