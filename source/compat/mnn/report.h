/// MNN's interface has no room for messages, so its programs expect them to be printed.
#pragma once

#include <linnet/status.h>

#include <MNN/ErrorCode.hpp>
#include <string>

namespace MNN {

/// Prints why a call failed, and returns the code for that.
ErrorCode report(const linnet::Error& error);
ErrorCode report(ErrorCode code, const std::string& message);

/// NO_ERROR for a success.
ErrorCode reportAny(const linnet::Status& status);

}  // namespace MNN
