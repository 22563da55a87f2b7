/// The walk over broadcast inputs that every elementwise operator shares.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/elementwise.h"

namespace linnet::cpu {

/// Computes a block that is small enough to stay in the first-level cache.
using BlockKernel = std::function<void(const kernels::ElementBlock&)>;

/// What an element costs, in the flops of Loop.
inline constexpr double kVectorStepCost = 1;
inline constexpr double kVectorMathCost = 24;
inline constexpr double kScalarStepCost = 16;
inline constexpr double kScalarMathCost = 512;

/// Turns any broadcast into calls of a kernel on two-dimensional blocks.
///
/// A broadcast input is read with a stride of 0 on each axis that it repeats. Neighbouring axes
/// that every operand walks as if they were one are merged, so two tensors of one shape come down
/// to a single axis. Of what remains, the last axis gives a block's columns, along which each
/// stride is 0 or 1, and one other gives its rows. Threads divide the blocks. All this is worked
/// out at resize.
class ElementLoop {
 public:
  static constexpr int kMostInputs = kernels::ElementBlock::kMostInputs;
  using Inputs = std::array<const void*, kMostInputs>;

  ElementLoop(const Operand& output, std::span<const Operand> inputs, double elementCost);

  void run(const Inputs& inputs, void* output, Workers& workers,
           FunctionRef<void(const kernels::ElementBlock&)> kernel) const;

 private:
  /// The output comes after the inputs.
  static constexpr int kOutput = kMostInputs;
  using PerOperand = std::array<int64_t, kMostInputs + 1>;

  struct Axis {
    int64_t size = 1;
    PerOperand strides{};
  };

  void mergeAxes(const AxisVector<Axis>& axes);
  void chooseRowsAndColumns();
  kernels::ElementBlock blockAt(int64_t item, const Inputs& inputs, void* output) const;

  AxisVector<Axis> outer_;
  Axis rows_;
  Axis columns_;
  PerOperand elementBytes_{};
  int64_t blockRows_ = 1;
  int64_t blockColumns_ = 1;
  int64_t rowBlocks_ = 0;
  int64_t columnBlocks_ = 0;
  Loop loop_;
};

/// The loop over a node's first `inputCount` inputs. Lets the output overwrite any that it can.
ElementLoop planElementLoop(Context& context, int inputCount, double elementCost);

/// A Task that runs `kernel` in that loop.
Task planElementwise(Context& context, int inputCount, double elementCost, BlockKernel kernel);

/// Applies a function to the node's first input, which is float32.
Task planUnaryKernel(Context& context, const kernels::UnaryFunction& function);

/// Calls `body(input, output, count)` for each row of a block that has one input.
template <typename T, typename Body>
void forEachBlockRow(const kernels::ElementBlock& block, const Body& body) {
  for (int64_t row = 0; row < block.rows; ++row) {
    body(static_cast<const T*>(block.inputs[0].data) + row * block.inputs[0].rowStride,
         static_cast<T*>(block.output) + row * block.outputStride, block.columns);
  }
}

/// The plain loop for a function of one element.
template <typename T, typename Function>
void mapElements(const kernels::ElementBlock& block, const Function& function) {
  forEachBlockRow<T>(block, [&](const T* input, T* output, int64_t count) {
    for (int64_t index = 0; index < count; ++index) {
      output[index] = static_cast<T>(function(input[index]));
    }
  });
}

/// The plain loop for a function of two elements.
template <typename T, typename Output, typename Function>
void combineElements(const kernels::ElementBlock& block) {
  const kernels::ElementBlock::Input left = block.inputs[0];
  const kernels::ElementBlock::Input right = block.inputs[1];
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* leftRow = static_cast<const T*>(left.data) + row * left.rowStride;
    const T* rightRow = static_cast<const T*>(right.data) + row * right.rowStride;
    Output* output = static_cast<Output*>(block.output) + row * block.outputStride;
    for (int64_t index = 0; index < columns; ++index) {
      output[index] =
          static_cast<Output>(Function()(leftRow[index * left.step], rightRow[index * right.step]));
    }
  }
}

}  // namespace linnet::cpu
