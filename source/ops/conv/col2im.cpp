#include <optional>

#include "ops/conv/window.h"
#include "ops/integer_lists.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void col2ImTypes(ShapeContext& context) {
  context.requireType(0, kNumberTypes);
  indexedTypes(context);
}

void col2ImShapes(ShapeContext& context) {
  const SymbolicShape& columns = context.shape(0, 3);
  const std::optional<SymbolicShape> image = listedSizes(context, 1);
  if (!image) {
    return;
  }
  const SymbolicShape block = listedSizes(context, 2).value_or(unknownShape(image->size()));
  require(!image->empty() && block.size() == image->size(), "the image has ", image->size(),
          " dimensions and the block ", block.size(), "; expected the same, and at least 1");
  const Window window(context.attributes(), image->size());
  Dim positions = 1;
  for (int axis = 0; axis < image->size(); ++axis) {
    positions = positions * window.outputSize(axis, (*image)[axis], block[axis]);
  }
  unify(columns[2], positions, "the numbers of columns and of blocks in the image");
  SymbolicShape output{columns[0], exactDivide(columns[1], elementCount(block))};
  require(!provablyDiffer(output[1] * elementCount(block), columns[1]), "a column has ", columns[1],
          " elements; expected a multiple of ", elementCount(block));
  output.append(*image);
  context.setShape(0, output);
}

}  // namespace

void defineCol2Im(OperatorRegistry& registry) {
  registry.add("Col2Im", {.inputs = {3},
                          .attributes = {attr::integers("dilations"), attr::integers("pads"),
                                         attr::integers("strides")},
                          .types = col2ImTypes,
                          .shapes = col2ImShapes,
                          .shapeInputs = {1, 2}});
}

}  // namespace linnet
