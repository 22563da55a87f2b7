/// linnet.BlockQuantizedMatMul and linnet.BlockQuantizedGather, alone and as a decoder uses them.
#include <gmock/gmock.h>

#include <numeric>

#include "support/fails_with.h"
#include "support/gguf_blocks.h"
#include "support/temporary_folder.h"

namespace linnet::test {
namespace {

using testing::ElementsAre;

constexpr const char* kProduct = "linnet.BlockQuantizedMatMul";
constexpr const char* kLookup = "linnet.BlockQuantizedGather";
constexpr int64_t kDepth = 256;

/// Rows that rounding to bytes leaves as they are.
Constant roundRows(const Dims& dims) {
  return floats(dims, roundedToBytes(randomFloats(elementCount(dims), 7)));
}

Constant plainProduct(const Constant& rows, const GgufBlocks& weights) {
  return runOperator("MatMul", {rows, runOperator("Transpose", {weights.reals})});
}

ValueId addProduct(TestModel& model, ValueId input, const GgufBlocks& weights) {
  return model.add(kProduct, {input, model.constant(weights.bytes)}, weights.attributes);
}

Constant everyIndex(int64_t rows) {
  Integers all(2 * rows);
  std::iota(all.begin(), all.end(), -rows);
  return int64s({2, rows}, all);
}

TEST(BlockQuantizedMatMul, EqualsTheProductByTheExpandedWeights) {
  for (const BlockTraits& traits : kBlockFormats) {
    const GgufBlocks weights(traits, 70, kDepth, 1);
    for (const Dims& dims : {Dims{kDepth}, Dims{2, 5, kDepth}, Dims{0, kDepth}}) {
      SCOPED_TRACE(concat(traits.name, " by ", dims));
      const Constant rows = roundRows(dims);
      const Constant expected = plainProduct(rows, weights);
      TestModel model;
      model.output(addProduct(model, model.input(kFloat32, dims), weights));
      EXPECT_TRUE(matches(model.run({rows})[0], expected, 1e-4));
      EXPECT_TRUE(matches(model.run({rows}, {.optimize = false})[0], expected, 1e-4));
    }
  }
}

TEST(BlockQuantizedMatMul, TakesWeightsThatAreKnownOnlyInARun) {
  const GgufBlocks weights(kBlockFormats[2], 5, kDepth, 1);
  const Constant rows = roundRows({3, kDepth});
  TestModel model;
  model.output(model.add(
      kProduct, {model.input(kFloat32, rows.dims()), model.input(kUInt8, weights.bytes.dims())},
      weights.attributes));
  EXPECT_TRUE(matches(model.run({rows, weights.bytes})[0], plainProduct(rows, weights), 1e-4));
}

TEST(BlockQuantizedMatMul, SiblingsOfAllFormatsAreOneNodeWithTheSameBitsOnAnyThreads) {
  TestModel model;
  const ValueId input = model.input(kFloat32, {-1, kDepth});
  std::vector<GgufBlocks> all;
  for (const BlockTraits& traits : kBlockFormats) {
    all.emplace_back(traits, 9 + 13 * std::ssize(all), kDepth, 2);
    model.output(addProduct(model, input, all.back()));
  }
  // The most are divided by rows on two threads, and by panels on three.
  for (const int64_t count : {1, 7, 261}) {
    const Constant rows = roundRows({count, kDepth});
    EXPECT_THAT(model.executedOperators({rows}), ElementsAre("SiblingMatMuls"));
    const std::vector<Constant> results = model.run({rows}, {.threads = 1});
    for (size_t index = 0; index < all.size(); ++index) {
      EXPECT_TRUE(matches(results[index], plainProduct(rows, all[index]), 1e-4)) << index;
    }
    for (const int threads : {2, 3}) {
      EXPECT_EQ(model.run({rows}, {.threads = threads}), results);
    }
  }
}

TEST(BlockQuantizedMatMul, TakesABiasAndAResidualButLeavesAScaleOut) {
  const GgufBlocks weights(kBlockFormats[5], kDepth, kDepth, 3);
  TestModel model;
  const ValueId input = model.input(kFloat32, {4, kDepth});
  const ValueId biased = model.add(
      "Add", {addProduct(model, input, weights), model.constant(randomTensor({kDepth}, 4))});
  model.output(model.add("Add", {biased, input}));
  const ValueId other = model.input(kFloat32, {4, kDepth});
  model.output(model.add("Mul", {addProduct(model, other, weights), model.scalar(kFloat32, 0.3)}));
  const std::vector<Constant> inputs(2, roundRows({4, kDepth}));
  EXPECT_THAT(model.executedOperators(inputs), ElementsAre("BlockMatMul", "BlockMatMul", "Mul"));
  for (const int index : {0, 1}) {
    EXPECT_TRUE(
        matches(model.run(inputs)[index], model.run(inputs, {.optimize = false})[index], 1e-4));
  }
}

TEST(BlockQuantizedMatMul, SiblingsOfDifferentFormatsAreOneNode) {
  TestModel model;
  const ValueId input = model.input(kFloat32, {-1, kDepth});
  const ValueId gate = addProduct(model, input, {kBlockFormats[2], 300, kDepth, 1});
  const ValueId up = addProduct(model, input, {kBlockFormats[7], 300, kDepth, 2});
  model.output(model.add("Mul", {model.add("Swish", {gate}), up}));
  for (const int64_t count : {1, 7, 261}) {
    const Constant rows = roundRows({count, kDepth});
    EXPECT_THAT(model.executedOperators({rows}), ElementsAre("SiblingMatMuls", "Mul"));
    const Constant result = model.run({rows}, {.threads = 1})[0];
    EXPECT_TRUE(matches(result, model.run({rows}, {.optimize = false})[0], 1e-3));
    for (const int threads : {2, 3}) {
      EXPECT_EQ(model.run({rows}, {.threads = threads})[0], result);
    }
  }
}

TEST(BlockQuantizedGather, GivesEveryRowExactly) {
  for (const BlockTraits& traits : kBlockFormats) {
    const GgufBlocks table(traits, 5, 2 * kDepth, 1);
    EXPECT_TRUE(matches(runOperator(kLookup, {table.bytes, everyIndex(5)}, table.attributes),
                        runOperator("Gather", {table.reals, everyIndex(5)}), 0))
        << traits.name;
  }
}

TEST(BlockQuantizedGather, ATiedTableIsHeldOnceAndSurvivesSaving) {
  constexpr int64_t kWords = 251;
  const TemporaryFolder folder;
  for (const BlockTraits& traits : kBlockFormats) {
    SCOPED_TRACE(traits.name);
    const GgufBlocks table(traits, kWords, kDepth, 1);
    TestModel model;
    const ValueId bytes = model.constant(table.bytes);
    const ValueId rows =
        model.add(kLookup, {bytes, model.input(kInt64, {-1, -1})}, table.attributes);
    model.output(rows);
    model.output(model.add(kProduct, {rows, bytes}, table.attributes));
    EXPECT_THAT(model.executedOperators({everyIndex(1)}),
                ElementsAre("PackedGather", "BlockMatMul"));
    const std::string path = concat(folder.path(), "/", traits.name, ".lnn");
    check(model.load().save(path));
    Session session = check(check(Interpreter::fromFile(path)).createSession());
    for (const int64_t count : {int64_t{1}, kWords}) {
      EXPECT_TRUE(matches(run(session, {everyIndex(count)})[0],
                          runOperator("Gather", {table.reals, everyIndex(count)}), 0));
    }
    EXPECT_LT(session.runtime().memoryUse().weights,
              1.2 * static_cast<double>(table.bytes.count()));
    check(session.setInput(0, TensorView(&kWords, {1, 1})));
    EXPECT_EQ(session.run().error().code(), ErrorCode::kBadInput);
  }
}

TEST(BlockOperators, RefuseWhatDoesNotFit) {
  const GgufBlocks table(kBlockFormats[0], 3, 64, 1);
  const auto lookUp = [&](const char* format, int64_t index) {
    runOperator(kLookup, {table.bytes, int64s({1}, {index})}, {{"format", std::string(format)}});
  };
  EXPECT_THAT([&] { lookUp("Q2_K", 0); }, failsWith(ErrorCode::kUnsupported, "Q2_K"));
  EXPECT_THAT([&] { lookUp("Q8_0", 0); }, failsWith(ErrorCode::kBadInput, "bytes of a row"));
  EXPECT_THAT([&] { lookUp("Q4_0", 3); }, failsWith(ErrorCode::kBadInput, "index"));
  EXPECT_THAT(
      [&] {
        runOperator(kProduct, {roundRows({32}), table.bytes}, table.attributes);
      },
      failsWith(ErrorCode::kBadInput, "last dimension"));
}

}  // namespace
}  // namespace linnet::test
