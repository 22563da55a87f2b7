#include "command/input_arguments.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <system_error>

#include "command/failure.h"
#include "command/formatting.h"
#include "command/image_input.h"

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

/// `text` is such as "1x128", or empty for a scalar.
Shape parseShape(const std::string& text) {
  std::vector<int64_t> sizes;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find('x', start), text.size());
    int64_t size = -1;
    const char* const stop = std::from_chars(&text[start], &text[end], size).ptr;
    sizes.push_back(stop == &text[end] ? size : -1);
    start = end + 1;
  }
  const Shape shape(sizes);
  if (!shape.valid()) {
    fail(ErrorCode::kBadOption, quote(text), " is not a shape; expected sizes such as 1x3x224x224");
  }
  return shape;
}

bool allows(const std::vector<Dimension>& declared, const Shape& shape) {
  return std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(),
                    [](const Dimension& dimension, int64_t size) {
                      return dimension.size.value_or(size) == size;
                    });
}

/// The size that some input has for the dimension of this name.
std::optional<int64_t> sizeNamed(const std::vector<TensorInfo>& inputs, const std::string& name) {
  for (const TensorInfo& input : inputs) {
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (dimension.size && !name.empty() && dimension.name == name) {
        return dimension.size;
      }
    }
  }
  return std::nullopt;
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

std::vector<TensorInfo> applyShapes(std::vector<TensorInfo> inputs,
                                    const std::vector<std::string>& arguments) {
  const auto texts = matchArguments(arguments, inputs);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (texts[index]) {
      settleShape(inputs[index], parseShape(*texts[index]));
    }
  }
  return inputs;
}

void settleShape(TensorInfo& input, const Shape& shape) {
  if (!input.shape) {
    input.shape = std::vector<Dimension>(shape.rank());
  }
  if (!allows(*input.shape, shape)) {
    fail(ErrorCode::kBadInput, "the shape ", shape.toString(), " does not fit input ",
         describeInput(input));
  }
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    (*input.shape)[axis].size = shape[axis];
  }
}

GuessedShape guessShape(const TensorInfo& input, const std::vector<TensorInfo>& allInputs) {
  constexpr int64_t kUsualImageSide = 224;
  if (!input.shape) {
    fail(ErrorCode::kBadInput, "input ", quote(input.name), " declares no shape; give --shape");
  }
  const std::optional<ImageAxes> image =
      input.shape->size() == 4 ? imageAxesOf(input) : std::nullopt;
  std::vector<int64_t> sizes;
  bool certain = true;
  for (const Dimension& dimension : *input.shape) {
    const auto known = dimension.size ? dimension.size : sizeNamed(allInputs, dimension.name);
    const bool isSide = image && (sizes.size() == image->row || sizes.size() == image->column);
    sizes.push_back(known.value_or(isSide ? kUsualImageSide : 1));
    certain = certain && known.has_value();
  }
  return {Shape(sizes), certain};
}

}  // namespace linnet::command
