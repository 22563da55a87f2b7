#include <array>
#include <limits>
#include <numeric>

#include "support/sample_models.h"

namespace linnet::test {
namespace {

TEST(Shape, IsInvalidIfNegativeTooLongOrOverflowing) {
  EXPECT_EQ(Shape().elementCount(), 1);
  EXPECT_EQ(Shape({2, 3, 4}).elementCount(), 24);
  EXPECT_EQ(Shape({2, 3, 4}).toString(), "[2, 3, 4]");
  EXPECT_FALSE(Shape({-2, -3}).valid());
  EXPECT_FALSE(Shape({int64_t{1} << 32, int64_t{1} << 32}).valid());
  EXPECT_FALSE(Shape(std::vector<int64_t>(kMaxRank + 1, 1)).valid());
}

TEST(Tensor, OwnsAlignedZerosAndCopies) {
  Tensor zeros = check(Tensor::zeros(kInt32, {3, 5}));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(zeros.view().data()) % 64, 0);
  zeros.values<int32_t>()[14] = 7;
  std::vector<double> expected(15);
  expected[14] = 7;
  EXPECT_EQ(copyOf(check(Tensor::copyOf(zeros))), tensor(kInt32, {3, 5}, expected));
  EXPECT_TRUE(zeros.values<float>().empty());
  EXPECT_TRUE(failsWith(Tensor::zeros(kUndefined, {1}), ErrorCode::kBadInput));
  EXPECT_TRUE(failsWith(Tensor::zeros(kFloat32, {-1}), ErrorCode::kBadInput));
}

TEST(CopyTensor, ConvertsBetweenEveryPairOfTypes) {
  const std::vector<double> values = {0, 1, 1, 0, 1};
  const std::vector<DataType> types = {kFloat16, kBFloat16, kFloat32, kFloat64, kInt4,
                                       kInt8,    kInt16,    kInt32,   kInt64,   kUInt4,
                                       kUInt8,   kUInt16,   kUInt32,  kUInt64,  kBool};
  for (const DataType from : types) {
    for (const DataType to : types) {
      Tensor first = check(Tensor::zeros(from, {5}));
      Tensor second = check(Tensor::zeros(to, {5}));
      check(copyTensor({values, {5}}, first.mutableView()));
      check(copyTensor(first, second.mutableView()));
      for (int index = 0; index < 5; ++index) {
        ASSERT_EQ(copyOf(second).real(index), values[index]) << nameOf(from) << " " << nameOf(to);
      }
    }
  }
}

TEST(CopyTensor, ChangesLayoutAndType) {
  constexpr int64_t kPixels = int64_t{17} * 19;
  std::vector<int16_t> interleaved(2 * kPixels * 3);
  std::iota(interleaved.begin(), interleaved.end(), -1000);
  std::vector<float> planes(interleaved.size());
  check(copyTensor({interleaved, {2, 17, 19, 3}}, {planes, {2, 3, 17, 19}},
                   LayoutChange::kNhwcToNchw));
  for (int64_t index = 0; index < std::ssize(planes); ++index) {
    const int64_t image = index / (3 * kPixels);
    ASSERT_EQ(planes[index],
              interleaved[(image * kPixels + index % kPixels) * 3 + index / kPixels % 3]);
  }
  std::vector<int16_t> back(interleaved.size());
  check(copyTensor({planes, {2, 3, 17, 19}}, {back, {2, 17, 19, 3}}, LayoutChange::kNchwToNhwc));
  EXPECT_EQ(back, interleaved);
}

TEST(CopyTensor, KeepsLargeIntegersExact) {
  const std::array<int64_t, 1> source = {std::numeric_limits<int64_t>::max() - 1};
  std::array<uint64_t, 1> target{};
  check(copyTensor({source, {1}}, {target, {1}}));
  EXPECT_EQ(target[0], 0x7FFFFFFFFFFFFFFEU);
}

TEST(CopyTensor, RefusesValuesThatDoNotFitAndWritesNothing) {
  std::array<int8_t, 2> target = {9, 9};
  for (const double misfit : {128.0, -129.0, 0.5, std::numeric_limits<double>::quiet_NaN()}) {
    EXPECT_TRUE(failsWith(copyTensor({std::array{1.0, misfit}, {2}}, {target, {2}}),
                          ErrorCode::kBadInput, {"element 1", "int8"}));
  }
  EXPECT_EQ(target[0], 9);
  std::array<int64_t, 1> wide{};
  EXPECT_FALSE(copyTensor({std::array{0x1p63}, {1}}, {wide, {1}}));
  EXPECT_FALSE(copyTensor({std::array{~uint64_t{0}}, {1}}, {wide, {1}}));
}

TEST(CopyTensor, RefusesWrongShapesShortMemoryAndOverlap) {
  std::vector<float> first(6);
  std::vector<float> second(6);
  EXPECT_TRUE(failsWith(copyTensor({first, {2, 3}}, {second, {3, 2}}), ErrorCode::kBadInput,
                        {"[3, 2]", "[2, 3]"}));
  EXPECT_TRUE(
      failsWith(copyTensor({first, {7}}, {second, {7}}), ErrorCode::kBadInput, {"holds 6"}));
  EXPECT_TRUE(failsWith(copyTensor({first, {2, 3}}, {second, {2, 3}}, LayoutChange::kNchwToNhwc),
                        ErrorCode::kBadInput, {"3 dimensions"}));
  EXPECT_TRUE(failsWith(copyTensor({first, {4}}, {first.data() + 2, {4}}), ErrorCode::kBadInput,
                        {"overlap"}));
}

}  // namespace
}  // namespace linnet::test
