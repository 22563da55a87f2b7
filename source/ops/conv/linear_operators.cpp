#include "ops/conv/linear_operators.h"

namespace linnet {

void checkProductInputs(const ShapeContext& context, int weights, const SymbolicShape& output,
                        bool withAddend) {
  const int base = weights - kProductWeights;
  for (const int input : {base + kProductBias, base + kProductScale}) {
    if (context.hasInput(input)) {
      require(!output.empty(), "a scalar product takes no bias");
      unify(context.shape(input, 1)[0], output.back(), "the bias and the output channels");
    }
  }
  if (withAddend && context.hasInput(base + kProductAddend)) {
    const SymbolicShape& addend = context.shape(base + kProductAddend, output.size());
    for (int axis = 0; axis < output.size(); ++axis) {
      unify(addend[axis], output[axis], "the addend and the output");
    }
  }
}

SymbolicShape withOnePixel(SymbolicShape shape) {
  std::fill(shape.begin() + 1, shape.end() - 1, Dim(1));
  return shape;
}

SymbolicShape channelsLastShape(SymbolicShape shape) {
  require(shape.size() >= 3, "the input has ", shape.size(), " dimensions; expected at least 3");
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

SymbolicShape channelsFirstShape(SymbolicShape shape) {
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

}  // namespace linnet
