/// Each subcommand prints its result, and throws a Failure for what it refuses.
#pragma once

#include "command/options.h"

namespace linnet::command {

ExitStatus runModel(const Options& options);
ExitStatus benchModels(const Options& options);
ExitStatus convertModel(const Options& options);
ExitStatus quantizeModel(const Options& options);
ExitStatus describeModel(const Options& options);
ExitStatus describeCpu(const Options& options);

}  // namespace linnet::command
