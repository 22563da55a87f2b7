#pragma once

#include <linnet/interpreter.h>
#include <linnet/session.h>

#include "command/options.h"

namespace linnet::command {

/// A session on a runtime of its own, as the common flags describe them.
Session openSession(const Interpreter& model, const Options& options);

}  // namespace linnet::command
