#include "ops/attention/head_view.h"

#include <array>

#include "ops/rule_checks.h"

namespace linnet {
namespace {

constexpr std::array<std::string_view, 3> kHeadViewNames{"q_view", "k_view", "v_view"};

}  // namespace

HeadView HeadView::of(const Attributes& attributes, int index, const SymbolicShape& tensor) {
  if (isStored(attributes, index)) {
    const std::span<const int64_t> fields = attributes.integers(kHeadViewNames[index]);
    return {fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6]};
  }
  if (tensor.size() == 4) {
    return {.batchAxis = 0, .tokenAxis = 2, .headAxis = 1, .size = tensor[3]};
  }
  require(tensor.size() == 3, "input ", index, " has ", tensor.size(),
          " dimensions; expected 3 or 4");
  const int64_t heads = positiveAttribute(attributes, index == 0 ? "q_num_heads" : "kv_num_heads");
  const Dim size = divideEvenly(tensor[2], heads, "the hidden size");
  return {.batchAxis = 0,
          .tokenAxis = 1,
          .heads = heads,
          .headStride = size.known() ? size.value() : 0,
          .size = size};
}

bool HeadView::isStored(const Attributes& attributes, int index) {
  return attributes.has(kHeadViewNames[index]);
}

void HeadView::store(Attributes& attributes, int index) const {
  attributes.set(kHeadViewNames[index], Integers{batchAxis, tokenAxis, headAxis, heads, headStride,
                                                 firstColumn, size.value()});
}

SymbolicShape HeadView::shapeIn(const SymbolicShape& tensor) const {
  const auto along = [&](int64_t axis, int64_t fallback) {
    return axis == kNoAxis ? Dim(fallback) : tensor[axis];
  };
  return {along(batchAxis, 1), along(headAxis, heads), along(tokenAxis, 1), size};
}

Dims HeadView::stridesIn(const Dims& tensor) const {
  const Dims strides = denseStrides(tensor);
  const auto along = [&](int64_t axis, int64_t fallback) {
    if (axis == kNoAxis) {
      return fallback;
    }
    return tensor[axis] == 1 ? 0 : strides[axis];
  };
  return {along(batchAxis, 0), along(headAxis, heads == 1 ? 0 : headStride), along(tokenAxis, 0),
          1};
}

}  // namespace linnet
