#pragma once

#include <linnet/extension.h>

#include <memory>

#include "core/execution.h"

namespace linnet {

/// Runs an extension's execution as one of the library's own. Refuses a null one.
std::unique_ptr<Execution> adaptExecution(std::unique_ptr<ext::Execution> execution);

}  // namespace linnet
