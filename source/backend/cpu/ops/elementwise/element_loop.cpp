#include "backend/cpu/ops/elementwise/element_loop.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// Three such blocks of floats fit in a 32 KB cache, so a fused activation finds its input there.
constexpr int64_t kBlockElements = 2048;

/// The strides that read an operand as if it had the shape `target`.
Dims stridesWithin(const Operand& operand, const Dims& target) {
  Dims strides(target.size(), 0);
  int64_t stride = 1;
  for (int axis = operand.rank() - 1; axis >= 0; --axis) {
    const int64_t size = operand.dims[axis];
    strides[axis + target.size() - operand.rank()] = size == 1 ? 0 : stride;
    stride *= axis == operand.rank() - 1 ? std::max(size, operand.rowStride) : size;
  }
  return strides;
}

}  // namespace

ElementLoop::ElementLoop(const Operand& output, std::span<const Operand> inputs,
                         double elementCost) {
  if (output.count() == 0) {
    return;
  }
  AxisVector<Axis> axes(output.rank(), {});
  double elementTraffic = 0;
  const auto describe = [&](size_t position, const Operand& operand) {
    const Dims strides = stridesWithin(operand, output.dims);
    for (int axis = 0; axis < axes.size(); ++axis) {
      axes[axis].size = output.dims[axis];
      axes[axis].strides[position] = strides[axis];
    }
    elementBytes_[position] = sizeOf(operand.type);
    elementTraffic += static_cast<double>(operand.bytes()) / static_cast<double>(output.count());
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    describe(index, inputs[index]);
  }
  describe(kOutput, output);
  mergeAxes(axes);
  chooseRowsAndColumns();

  // Bytes take a quarter of the room of floats.
  const int64_t blockElements = kBlockElements * (std::ranges::max(elementBytes_) == 1 ? 4 : 1);
  blockColumns_ = std::min(columns_.size, blockElements);
  blockRows_ = std::min(rows_.size, blockElements / blockColumns_);
  columnBlocks_ = ceilDivide(columns_.size, blockColumns_);
  rowBlocks_ = ceilDivide(rows_.size, blockRows_);
  loop_.count = output.count() / (rows_.size * columns_.size) * rowBlocks_ * columnBlocks_;
  const double elements = static_cast<double>(output.count()) / static_cast<double>(loop_.count);
  loop_.flopsPerItem = elements * elementCost;
  loop_.bytesPerItem = elements * elementTraffic;
}

void ElementLoop::mergeAxes(const AxisVector<Axis>& axes) {
  for (const Axis& axis : axes) {
    if (axis.size == 1) {
      continue;
    }
    const auto continues = [&](int64_t inner, int64_t outer) { return outer == inner * axis.size; };
    if (!outer_.empty() && std::equal(axis.strides.begin(), axis.strides.end(),
                                      outer_.back().strides.begin(), continues)) {
      outer_.back() = {outer_.back().size * axis.size, axis.strides};
    } else {
      outer_.pushBack(axis);
    }
  }
}

void ElementLoop::chooseRowsAndColumns() {
  constexpr int64_t kLeastBlockElements = 64;
  columns_.strides.fill(1);
  if (!outer_.empty() && std::ranges::max(outer_.back().strides) == 1) {
    columns_ = outer_.back();
    outer_.popBack();
  }
  if (outer_.empty()) {
    return;
  }
  // Any axis can give the rows. The next one keeps memory in order, unless blocks would be tiny.
  const Axis* chosen = &outer_.back();
  if (chosen->size * columns_.size < kLeastBlockElements) {
    chosen = std::ranges::max_element(outer_, {}, &Axis::size);
  }
  rows_ = *chosen;
  outer_.erase(static_cast<int>(chosen - outer_.begin()));
}

kernels::ElementBlock ElementLoop::blockAt(int64_t item, const Inputs& inputs, void* output) const {
  PerOperand offsets{};
  const auto step = [&](const Axis& axis, int64_t blocks, int64_t blockSize) {
    const int64_t position = item % blocks * blockSize;
    item /= blocks;
    for (size_t operand = 0; operand < offsets.size(); ++operand) {
      offsets[operand] += position * axis.strides[operand] * elementBytes_[operand];
    }
    return std::min(blockSize, axis.size - position);
  };
  kernels::ElementBlock block;
  block.columns = step(columns_, columnBlocks_, blockColumns_);
  block.rows = step(rows_, rowBlocks_, blockRows_);
  for (int axis = outer_.size() - 1; axis >= 0; --axis) {
    step(outer_[axis], outer_[axis].size, 1);
  }
  for (int index = 0; index < kMostInputs; ++index) {
    block.inputs[index] = {static_cast<const std::byte*>(inputs[index]) + offsets[index],
                           rows_.strides[index], columns_.strides[index]};
  }
  block.output = static_cast<std::byte*>(output) + offsets[kOutput];
  block.outputStride = rows_.strides[kOutput];
  return block;
}

void ElementLoop::run(const Inputs& inputs, void* output, Workers& workers,
                      FunctionRef<void(const kernels::ElementBlock&)> kernel) const {
  workers.parallelFor(loop_, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t item = begin; item < end; ++item) {
      kernel(blockAt(item, inputs, output));
    }
  });
}

ElementLoop planElementLoop(Context& context, int inputCount, double elementCost) {
  const Operand& output = context.output(0);
  std::vector<Operand> inputs;
  for (int index = 0; index < inputCount; ++index) {
    const Operand& input = inputs.emplace_back(context.input(index));
    if (input.count() == output.count() && sizeOf(input.type) == sizeOf(output.type)) {
      context.allowInPlace(0, index);
    }
  }
  context.describe("elementwise", static_cast<double>(output.count()));
  return {output, inputs, elementCost};
}

Task planElementwise(Context& context, int inputCount, double elementCost, BlockKernel kernel) {
  return [loop = planElementLoop(context, inputCount, elementCost),
          kernel = std::move(kernel)](const RunContext& run) {
    loop.run({run.input(0), run.input(1), run.input(2)}, run.output(0), run.workers(), kernel);
  };
}

Task planUnaryKernel(Context& context, const kernels::UnaryFunction& function) {
  return planElementwise(
      context, 1,
      function.kind <= kernels::UnaryFunction::Kind::kRound ? kVectorStepCost : kVectorMathCost,
      [unary = context.kernels().elementwise.unary, function](const kernels::ElementBlock& block) {
        forEachBlockRow<float>(block, [&](const float* input, float* output, int64_t count) {
          unary(input, output, count, function);
        });
      });
}

}  // namespace linnet::cpu
