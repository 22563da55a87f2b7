/// The two forms of the result of `linnet bench`. Both include any profiles.
#pragma once

#include <string>
#include <vector>

#include "command/measurement.h"

namespace linnet::command {

std::string reportAsTables(const std::vector<Measurement>& measurements);
std::string reportAsJson(const std::vector<Measurement>& measurements);

}  // namespace linnet::command
