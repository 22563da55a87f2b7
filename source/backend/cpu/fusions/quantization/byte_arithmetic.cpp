/// Add, Sub and Mul of two quantised tensors, from bytes to bytes.
#include <algorithm>
#include <array>
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "ops/elementwise/elementwise_rules.h"

namespace linnet::cpu {
namespace {

/// The axes of a broadcast, merged where both inputs allow it. There is always at least one.
struct MergedAxes {
  explicit MergedAxes(const Context& context) {
    const Dims& output = context.output(0).dims;
    const std::array given{broadcastStrides(context.input(0).dims, output),
                           broadcastStrides(context.input(1).dims, output)};
    for (int axis = 0; axis < output.size(); ++axis) {
      if (output[axis] == 1) {
        continue;
      }
      const auto follows = [&](int input) {
        return strides[input].back() == given[input][axis] * output[axis];
      };
      if (sizes.back() != 1 && !(follows(0) && follows(1))) {
        sizes.pushBack(1);
        strides[0].pushBack(0);
        strides[1].pushBack(0);
      }
      sizes.back() *= output[axis];
      strides[0].back() = given[0][axis];
      strides[1].back() = given[1][axis];
    }
  }

  Dims sizes{1};
  std::array<Dims, 2> strides{Dims{0}, Dims{0}};
};

Task planQuantizedBinary(Context& context) {
  const int64_t count = context.output(0).count();
  if (count == 0) {
    return {};
  }
  for (const int input : {0, 1}) {
    if (context.input(input).count() == count) {
      context.allowInPlace(0, input);
    }
  }
  const kernels::QuantizedKernels& kernels = context.kernels().quantized;
  const auto combine = context.node().op == kQuantizedAdd ? kernels.add : kernels.multiply;
  const MergedAxes axes(context);
  const std::array blankTerms{byteTermOf(context.attributes(), 0),
                              byteTermOf(context.attributes(), 1)};
  const Loop loop{.count = count, .grain = 64, .flopsPerItem = 12, .bytesPerItem = 3};
  return [=, range = byteRangeOf(context.attributes())](const RunContext& run) {
    const int last = axes.sizes.size() - 1;
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      while (begin < end) {
        const Dims position = unflatten(begin, axes.sizes);
        const int64_t columns = std::min(axes.sizes[last] - position[last], end - begin);
        const bool wholeRows = last > 0 && columns == axes.sizes[last];
        const int64_t rows =
            wholeRows ? std::min(axes.sizes[last - 1] - position[last - 1], (end - begin) / columns)
                      : 1;
        std::array terms = blankTerms;
        for (const int input : {0, 1}) {
          terms[input].data = run.input<uint8_t>(input) + offsetOf(position, axes.strides[input]);
          terms[input].rowStride = wholeRows ? axes.strides[input][last - 1] : 0;
          terms[input].repeats = axes.strides[input][last] == 0;
        }
        combine(terms[0], terms[1],
                {run.output<uint8_t>(0) + begin, columns, rows, columns, range});
        begin += rows * columns;
      }
    });
  };
}

}  // namespace

void fuseQdqBinary(NodeRewriter& rewriter, const Node& node) {
  const auto sink = ByteSink::of(rewriter, node.outputs[0]);
  const auto left = ByteSource::of(rewriter, node.inputs[0]);
  const auto right = ByteSource::of(rewriter, node.inputs[1]);
  if (!sink || !left || !right) {
    return;
  }
  const bool multiplies = node.op == "Mul";
  const float rightScale = node.op == "Sub" ? -right->scale.scale : right->scale.scale;
  const Attributes attributes{
      {"factors", Reals{left->scale.scale / sink->scale.scale,
                        multiplies ? rightScale : rightScale / sink->scale.scale}},
      {"range", sink->range},
      {"zero_points", Integers{left->scale.zeroPoint, right->scale.zeroPoint}}};
  rewriter.substitute(sink->output, rewriter.add(multiplies ? kQuantizedMul : kQuantizedAdd,
                                                 {unsignedBytes(rewriter, left->bytes),
                                                  unsignedBytes(rewriter, right->bytes)},
                                                 attributes));
}

void addByteArithmetic(CreatorRegistry& registry) {
  for (const std::string_view op : {kQuantizedAdd, kQuantizedMul}) {
    registry.define(op, {.inputs = {2}, .shapes = broadcastShapes, .elementwise = true});
    registry.add(op, {.plan = planQuantizedBinary});
  }
}

}  // namespace linnet::cpu
