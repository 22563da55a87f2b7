#pragma once

#include "command/options.h"

namespace linnet::command {

/// Parses the arguments and runs the subcommand that they name, or prints help.
ExitStatus runCommandLine(int argumentCount, const char* const* arguments);

}  // namespace linnet::command
