#include "command/input_arguments.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <system_error>

#include "command/failure.h"
#include "command/formatting.h"

namespace linnet::command {
namespace {

std::optional<size_t> namedInput(const std::string& argument,
                                 const std::vector<TensorInfo>& inputs) {
  std::optional<size_t> longest;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::string& name = inputs[index].name;
    if (argument.starts_with(name + "=") &&
        (!longest || name.size() > inputs[*longest].name.size())) {
      longest = index;
    }
  }
  return longest;
}

bool isUnnamed(const std::string& argument) {
  std::error_code ignored;
  return argument.find('=') == std::string::npos || std::filesystem::exists(argument, ignored);
}

std::string describeInputs(const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> descriptions(inputs.size());
  std::transform(inputs.begin(), inputs.end(), descriptions.begin(), describeInput);
  return "the model's inputs are: " + listOf(descriptions);
}

}  // namespace

std::vector<std::optional<std::string>> matchArguments(const std::vector<std::string>& arguments,
                                                       const std::vector<TensorInfo>& inputs) {
  std::vector<std::optional<std::string>> values(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    if (const std::optional<size_t> index = namedInput(argument, inputs)) {
      const std::string& name = inputs[*index].name;
      if (values[*index]) {
        fail(ErrorCode::kBadInput, "input ", quote(name), " is given twice");
      }
      values[*index] = argument.substr(name.size() + 1);
    } else if (isUnnamed(argument)) {
      unnamed.push_back(argument);
    } else {
      fail(ErrorCode::kBadInput, "there is no input named ",
           quote(argument.substr(0, argument.find('='))), "; ", describeInputs(inputs));
    }
  }
  for (const std::string& argument : unnamed) {
    const auto vacant = std::find(values.begin(), values.end(), std::nullopt);
    if (vacant == values.end()) {
      fail(ErrorCode::kBadInput, "no input is left for ", quote(argument), "; ",
           describeInputs(inputs));
    }
    *vacant = argument;
  }
  return values;
}

std::vector<std::string> applicableArguments(std::vector<std::string> arguments,
                                             const std::vector<TensorInfo>& inputs) {
  std::erase_if(arguments, [&](const std::string& argument) {
    return !namedInput(argument, inputs) && !isUnnamed(argument);
  });
  return arguments;
}

std::string describeInput(const TensorInfo& input) {
  return concat(quote(input.name), " (", nameOf(input.type), " ", describeShape(input), ")");
}

}  // namespace linnet::command
