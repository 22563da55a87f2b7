/// Matches the arguments of --input and --shape with a model's inputs.
#pragma once

#include <linnet/interpreter.h>

#include <optional>
#include <string>
#include <vector>

namespace linnet::command {

/// The value for each input, from arguments of the form [NAME=]VALUE. Unnamed ones go in order to
/// the inputs that were not named. A name may itself hold '=', and so may an existing file's path.
std::vector<std::optional<std::string>> matchArguments(const std::vector<std::string>& arguments,
                                                       const std::vector<TensorInfo>& inputs);

/// Those arguments that name one of the inputs, or none.
std::vector<std::string> applicableArguments(std::vector<std::string> arguments,
                                             const std::vector<TensorInfo>& inputs);

/// Such as "'ids' (int64 [batch, length])".
std::string describeInput(const TensorInfo& input);

}  // namespace linnet::command
