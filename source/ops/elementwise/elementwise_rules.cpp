#include "ops/elementwise/elementwise_rules.h"

#include <utility>
#include <vector>

#include "ops/integer_lists.h"

namespace linnet {
namespace {

SymbolicShape commonShape(const ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  for (int index = 1; index < context.inputCount(); ++index) {
    shape = broadcast(shape, context.shape(index));
  }
  return shape;
}

}  // namespace

void broadcastShapes(ShapeContext& context) {
  context.setShape(0, commonShape(context));
}

void deriveElements(ShapeContext& context, ElementRule rule) {
  constexpr TypeSet kTrackedTypes = kIndexTypes | kBoolType;
  if (context.inputCount() > static_cast<int>(kMaxRank)) {
    return;
  }
  std::vector<SymbolicShape> inputs;
  for (int index = 0; index < context.inputCount(); ++index) {
    const std::optional<SymbolicShape> elements = kTrackedTypes.contains(context.type(index))
                                                      ? trackedElements(context, index)
                                                      : std::nullopt;
    if (!elements) {
      return;
    }
    inputs.push_back(*elements);
  }
  const int64_t count = elementCount(commonShape(context)).value();
  const bool isNarrow = context.type(context.inputCount() - 1) == kInt32;
  SymbolicShape results;
  for (int64_t position = 0; position < count; ++position) {
    SymbolicShape operands;
    for (const SymbolicShape& input : inputs) {
      if (input.size() != 1 && input.size() != count) {
        return;
      }
      operands.pushBack(input[input.size() == 1 ? 0 : position]);
    }
    const std::optional<Dim> result = rule(operands);
    if (!result || (isNarrow && result->known() && !std::in_range<int32_t>(result->value()))) {
      return;
    }
    results.pushBack(*result);
  }
  context.setElements(0, results);
}

}  // namespace linnet
