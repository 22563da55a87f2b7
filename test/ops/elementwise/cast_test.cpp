#include <limits>

#include "support/test_model.h"

namespace linnet::test {
namespace {

Constant castTo(const Constant& input, DataType type, const char* op = "Cast") {
  return runOperator(op, {input}, {{"to", static_cast<int64_t>(type)}});
}

TEST(Cast, ConvertsBetweenEveryPairOfTypes) {
  const std::vector<DataType> types{kFloat32, kFloat64, kFloat16, kBFloat16, kBool,  kInt8,  kUInt8,
                                    kInt16,   kUInt16,  kInt32,   kUInt32,   kInt64, kUInt64};
  // More than one chunk, and not a whole number of vectors.
  std::vector<double> values(1100 + 3);
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = static_cast<double>(index % 101);
  }
  const Dims dims{std::ssize(values)};
  for (const DataType source : types) {
    TestModel model;
    const ValueId input = model.input(source, dims);
    for (const DataType target : types) {
      model.output(model.cast(input, target));
    }
    const Constant given = tensor(source, dims, values);
    std::vector<double> held(values.size());
    for (int64_t index = 0; index < given.count(); ++index) {
      held[index] = given.real(index);
    }
    const std::vector<Constant> results = model.run({given});
    for (size_t index = 0; index < types.size(); ++index) {
      EXPECT_TRUE(matches(results[index], tensor(types[index], dims, held), 0))
          << nameOf(source) << " to " << nameOf(types[index]);
    }
  }
}

TEST(Cast, FloatsSaturateAndIntegersWrap) {
  const Constant reals =
      floats({4}, {-1.9f, 1e20f, -1e20f, std::numeric_limits<float>::quiet_NaN()});
  EXPECT_EQ(castTo(reals, kInt8), tensor(kInt8, {4}, {-1, 127, -128, 0}));
  EXPECT_EQ(castTo(reals, kBool), tensor(kBool, {4}, {1, 1, 1, 1}));
  EXPECT_EQ(castTo(int64s({3}, {200, -1, 256}), kInt8), tensor(kInt8, {3}, {-56, -1, 0}));
  EXPECT_EQ(castTo(int64s({2}, {256, 0}), kBool), tensor(kBool, {2}, {1, 0}));
  EXPECT_EQ(castTo(tensor(kUInt64, {1}, {0x1.8p63}), kFloat32), floats({1}, {0x1.8p63f}));
}

TEST(Cast, SaturatesOrWrapsOnEveryRoute) {
  const std::vector<double> reals{-1e30, -3e9, -40000, -200.5, -0.5, 200.5, 40000, 3e9, 1e30};
  const Dims dims{std::ssize(reals)};
  const std::vector<DataType> integers{kInt8,  kUInt8,  kInt16, kUInt16,
                                       kInt32, kUInt32, kInt64, kUInt64};
  for (const DataType target : integers) {
    for (const DataType source : {kFloat32, kFloat64}) {
      EXPECT_EQ(castTo(tensor(source, dims, reals), target), tensor(target, dims, reals))
          << nameOf(source) << " to " << nameOf(target);
    }
    for (const DataType source : integers) {
      const Constant given = tensor(source, dims, reals);
      const Constant result = castTo(given, target);
      const int unusedBits = 64 - bitsOf(target);
      for (int64_t index = 0; index < given.count(); ++index) {
        EXPECT_EQ(result.integer(index) << unusedBits, given.integer(index) << unusedBits)
            << nameOf(source) << " to " << nameOf(target);
      }
    }
  }
}

TEST(Cast, RoundsLongIntegersToTheNearestDouble) {
  Integers values{INT64_MIN, INT64_MAX};
  for (int bit = 0; bit < 63; ++bit) {
    for (const int64_t offset : {-1, 1, 3}) {
      values.push_back((int64_t{1} << bit) + offset);
      values.push_back(-values.back());
    }
  }
  const Dims dims{std::ssize(values)};
  EXPECT_EQ(castTo(int64s(dims, values), kFloat64),
            tensor(kFloat64, dims, std::vector<double>(values.begin(), values.end())));
}

TEST(Cast, FindsTheZerosOfEveryFloatType) {
  // Enough for whole vectors of bools, in an order that no shuffle of lanes keeps.
  const double kinds[] = {0.0, -0.0, 0x1p-24, -2, std::numeric_limits<double>::quiet_NaN()};
  std::vector<double> values;
  std::vector<double> truths;
  for (size_t index = 0; index < 203; ++index) {
    values.push_back(kinds[index * index / 3 % std::size(kinds)]);
    truths.push_back(values.back() != 0 ? 1 : 0);
  }
  for (const DataType type : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    EXPECT_EQ(castTo(tensor(type, {203}, values), kBool), tensor(kBool, {203}, truths))
        << nameOf(type);
  }
}

TEST(Cast, RoundsADoubleToAHalfOnce) {
  EXPECT_EQ(castTo(tensor(kFloat64, {3}, {2049 + 1e-9, 2049, 2051 - 1e-9}), kFloat16),
            tensor(kFloat16, {3}, {2050, 2048, 2050}));
}

TEST(Cast, PacksAndUnpacksFourBitIntegers) {
  TestModel model;
  const ValueId input = model.input(kInt32, {5});
  model.output(model.cast(model.cast(input, kInt4), kFloat32));
  model.output(model.cast(model.cast(input, kUInt4), kInt8));
  const std::vector<Constant> results = model.run({tensor(kInt32, {5}, {-8, 7, 0, -1, 3})});
  EXPECT_EQ(results[0], floats({5}, {-8, 7, 0, -1, 3}));
  EXPECT_EQ(results[1], tensor(kInt8, {5}, {8, 7, 0, 15, 3}));
}

TEST(Cast, BitCastKeepsBitsAndCastLikeTakesAType) {
  EXPECT_EQ(castTo(floats({1}, {1}), kUInt32, "BitCast"), tensor(kUInt32, {1}, {0x3F800000}));
  EXPECT_NE(refusal([] { castTo(floats({1}, {1}), kInt64, "BitCast"); }), "");
  EXPECT_EQ(runOperator("CastLike", {floats({2}, {1.5f, -2}), int64s({0}, {})}),
            int64s({2}, {1, -2}));
}

}  // namespace
}  // namespace linnet::test
