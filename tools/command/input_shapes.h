/// Settles the sizes that a model leaves open.
#pragma once

#include <linnet/interpreter.h>
#include <linnet/shape.h>

#include <string>
#include <vector>

namespace linnet::command {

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
