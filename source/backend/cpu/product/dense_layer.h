#pragma once

#include "backend/cpu/product/multiplier.h"
#include "backend/cpu/product/product_inputs.h"

namespace linnet::cpu {

/// A node's weights and the way to multiply by them: in 16 bits if the session asks, and
/// otherwise in float32. Inputs are given as they lie, and prepared here if need be.
class DenseLayer {
 public:
  struct Sizes {
    int64_t depth = 0;
    int64_t columns = 0;
    int64_t runLength = 0;
  };

  DenseLayer(Context& context, ProductInputs inputs, const Sizes& sizes, ConstantMatrices matrices);

  const Multiplier& multiplier() const { return multiplier_; }
  const PanelLayout& layout() const { return multiplier_.layout(); }
  const char* name() const { return layout().name(); }

  /// Call once in each run, before `weights`.
  void prepare(const RunContext& run) const { weights_.prepare(run); }
  const float* weights(const RunContext& run, int64_t matrix = 0) const {
    return weights_.data(run, matrix);
  }

  /// On all threads, `count` products of `rows` rows each.
  void reserveForThreads(Context& context, int64_t rows);
  void multiplyEach(const RunContext& run, int64_t count, int64_t rows,
                    FunctionRef<kernels::Product(int64_t)> productAt) const;

  /// On one worker, a product of any size. `rows` is the most that is usual.
  void reserveWorkerRows(Context& context, int64_t rows);
  void multiply(const RunContext& run, const kernels::Product& product, int worker) const;

  /// Prepares the input on all threads, as the shared rows from `first` on.
  void reserveSharedRows(Context& context, int64_t rows);
  void shareRows(const RunContext& run, const kernels::GemmInput& input, int64_t rows,
                 int64_t first) const;
  kernels::GemmInput sharedRows(const RunContext& run) const;

 private:
  kernels::GemmInput preparedRows(const float* data) const;
  void prepareRows(const kernels::GemmInput& input, int64_t rows, float* target) const;

  Multiplier multiplier_;
  ProductWeights weights_;
  int64_t workerRows_ = 0;
  Scratch<float> prepared_;
};

}  // namespace linnet::cpu
