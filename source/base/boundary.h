/// Where the exceptions inside the library become the Status of its public functions.
#pragma once

#include <linnet/status.h>

#include <type_traits>
#include <utility>

#include "base/failure.h"

namespace linnet {

/// Describes the exception that is being handled.
Error currentError() noexcept;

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

}  // namespace linnet
