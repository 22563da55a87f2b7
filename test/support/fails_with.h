#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/failure.h"

namespace linnet::test {

/// Matches a callable that throws a Failure with this code, and with `text` in its message.
inline auto failsWith(ErrorCode code, const std::string& text = {}) {
  return testing::Throws<Failure>(testing::Property(
      &Failure::error,
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::message, testing::HasSubstr(text)))));
}

}  // namespace linnet::test
