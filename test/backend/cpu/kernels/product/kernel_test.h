/// What the tests of product kernels share. They run on every listed kernel that this CPU can run.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <vector>

#include "backend/cpu/kernels/product.h"
#include "support/guarded_array.h"

namespace linnet::test {

using kernels::ProductKernel;
using kernels::WeightFormat;

/// Those of these formats, or of all but coded blocks, which have operands of their own. The few
/// that never pack are tested through their operators.
std::vector<const ProductKernel*> listedKernels(std::initializer_list<WeightFormat> formats = {});

class KernelTest : public testing::TestWithParam<const ProductKernel*> {
 protected:
  static const ProductKernel& kernel() { return *GetParam(); }

  /// Into memory that held other bytes, and that ends at a guard page.
  static GuardedArray<std::byte> packed(const kernels::Weights& weights,
                                        const kernels::ProductShape& shape, int64_t columns);

  /// Packs one panel, prepares the rows if the kernel asks, and multiplies.
  static void multiply(const kernels::ProductShape& shape, const kernels::LeftMatrix& left,
                       const kernels::Weights& weights, int64_t columns,
                       const kernels::Epilogue& epilogue);

  /// Of dense float matrices.
  static std::vector<float> multiplyFloats(const std::vector<float>& left,
                                           const std::vector<float>& right, int64_t depth);
};

/// Kernels of several builds have one name, so each is numbered too.
std::string kernelName(const testing::TestParamInfo<const ProductKernel*>& kernel);

#define LINNET_ON_KERNELS(Fixture, list)                  \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Fixture); \
  INSTANTIATE_TEST_SUITE_P(Kernels, Fixture, testing::ValuesIn(list), linnet::test::kernelName)

}  // namespace linnet::test
