/// Matches the arguments of --input and --shape with a model's inputs, and settles the sizes that
/// the model leaves open.
#pragma once

#include <linnet/interpreter.h>
#include <linnet/shape.h>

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

/// The inputs, with the shapes that the arguments of --shape give.
std::vector<TensorInfo> applyShapes(std::vector<TensorInfo> inputs,
                                    const std::vector<std::string>& arguments);

/// Gives the input a shape, or refuses one that the model rules out.
void settleShape(TensorInfo& input, const Shape& shape);

struct GuessedShape {
  Shape shape;
  bool certain = true;
};

/// The input's shape. An open size is that of its namesake among all the inputs; failing that it
/// is uncertain, and 224 for the side of an image and 1 otherwise.
GuessedShape guessShape(const TensorInfo& input, const std::vector<TensorInfo>& allInputs);

}  // namespace linnet::command
