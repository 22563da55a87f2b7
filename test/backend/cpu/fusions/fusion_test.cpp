#include <gmock/gmock.h>

#include <cmath>

#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::Contains;
using testing::Not;

struct Layer {
  int64_t channels;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t groups = 1;
  int64_t dilation = 1;
};

/// A graph whose optimised results are checked against those of the graph as it is written.
class FusionCase : public TestModel {
 public:
  ValueId feed(const Dims& dims) {
    inputs_.push_back(randomTensor(dims, ++seed_));
    return input(kFloat32, dims);
  }

  int64_t channelsOf(ValueId id) const { return (*value(id).shape)[1].value(); }

  ValueId weights(const Dims& dims, int64_t depth) {
    const float bound = 2 / std::sqrt(static_cast<float>(depth));
    return constant(randomTensor(dims, ++seed_, -bound, bound));
  }

  ValueId conv(ValueId id, const Layer& layer) {
    const Dims dims{layer.channels, channelsOf(id) / layer.groups, layer.kernel, layer.kernel};
    return add("Conv", {id, weights(dims, elementCount(dims, 1, 4)), weights({layer.channels}, 9)},
               {{"pads", Integers(4, layer.kernel / 2 * layer.dilation)},
                {"strides", Integers(2, layer.stride)},
                {"dilations", Integers(2, layer.dilation)},
                {"group", layer.groups}});
  }

  ValueId depthwise(ValueId id, int64_t kernel = 3, int64_t stride = 1, int64_t dilation = 1) {
    return conv(id, {channelsOf(id), kernel, stride, channelsOf(id), dilation});
  }

  ValueId silu(ValueId id) { return add("Mul", {id, add("Sigmoid", {id})}); }

  ValueId excite(ValueId id) {
    const ValueId squeezed = add("Relu", {conv(add("GlobalAveragePool", {id}), {4})});
    return add("Mul", {id, add("HardSigmoid", {conv(squeezed, {channelsOf(id)})})});
  }

  ValueId join(const std::vector<ValueId>& pieces, int64_t axis = 1) {
    return add("Concat", pieces, {{"axis", axis}});
  }

  ValueId shuffle(ValueId id, int64_t groups = 2) {
    const Dims dims = toConcrete(*value(id).shape).value();
    const ValueId grouped = add("Reshape", {id, integers({dims[0], groups, -1, dims[2], dims[3]})});
    return add("Reshape",
               {transpose(grouped, {0, 2, 1, 3, 4}), integers({dims[0], -1, dims[2], dims[3]})});
  }

  /// Returns the operators that ran.
  Texts verify(const std::vector<ValueId>& results) {
    for (const ValueId id : results) {
      output(id);
    }
    const std::vector<Constant> expected = run(inputs_, {.threads = 1, .optimize = false});
    const std::vector<Constant> actual = run(inputs_);
    for (size_t index = 0; index < expected.size(); ++index) {
      EXPECT_TRUE(matches(actual[index], expected[index], 3e-5));
    }
    for (const int threads : {2, 5}) {
      EXPECT_EQ(run(inputs_, {.threads = threads}), actual);
    }
    return executedOperators(inputs_);
  }

 private:
  std::vector<Constant> inputs_;
  uint32_t seed_ = 0;
};

TEST(ConvChains, RunInvertedResidualsOfAnySize) {
  struct Block {
    Dims input;
    int64_t wide;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
  };
  for (const Block& block :
       {Block{{1, 8, 1, 1}, 17, 3, 1, 1}, Block{{2, 5, 2, 9}, 33, 5, 1, 1},
        Block{{1, 16, 23, 15}, 70, 3, 2, 1}, Block{{3, 9, 14, 8}, 48, 5, 2, 1},
        Block{{1, 12, 9, 11}, 20, 3, 1, 3}, Block{{1, 96, 4, 4}, 900, 7, 1, 1}}) {
    SCOPED_TRACE(block.wide);
    FusionCase model;
    const ValueId x = model.feed(block.input);
    const ValueId wide = model.silu(model.conv(x, {block.wide}));
    const ValueId filtered =
        model.add("HardSwish", {model.depthwise(wide, block.kernel, block.stride, block.dilation)});
    const ValueId narrow = model.conv(filtered, {block.input[1]});
    const Texts ran = model.verify({block.stride == 1 ? model.add("Add", {narrow, x}) : narrow});
    EXPECT_THAT(ran, Contains("ConvChain").Times(1));
    EXPECT_THAT(ran, Not(Contains("ChannelsLastConv")));
  }
}

TEST(ConvChains, RefuseSizesThatOverflow) {
  FusionCase model;
  const ValueId x = model.input(kFloat32, {1, 16, 1, int64_t{1} << 40});
  model.output(model.conv(model.depthwise(x, 3, INT32_MAX), {4}));
  Session session = check(model.load().createSession({.threads = 1}));
  EXPECT_FALSE(session.planMemory(std::array{Shape{1, 16, 1, int64_t{1} << 40}}).ok());
}

TEST(ConvChains, KeepAStageThatSomethingElseReads) {
  FusionCase model;
  const ValueId wide = model.conv(model.feed({1, 6, 9, 9}), {20});
  const ValueId filtered = model.depthwise(wide);
  model.verify({model.conv(filtered, {6}), wide, filtered});
}

TEST(ConvChains, PoolAfterAFirstLayer) {
  FusionCase model;
  const ValueId stem = model.add("Relu", {model.conv(model.feed({2, 3, 21, 18}), {24, 7, 2})});
  const ValueId pooled = model.add(
      "MaxPool", {stem},
      {{"kernel_shape", Integers{3, 3}}, {"strides", Integers{2, 2}}, {"ceil_mode", int64_t{1}}});
  EXPECT_THAT(model.verify({model.conv(pooled, {8})}), Contains("ConvChain").Times(1));
}

TEST(ConvChains, SqueezeAndExciteEachImageByItsOwnMean) {
  for (const Dims& dims : {Dims{1, 24, 7, 7}, Dims{3, 19, 5, 12}, Dims{2, 130, 1, 1},
                           Dims{2, 35, 9, 8}, Dims{3, 40, 3, 5}}) {
    FusionCase model;
    const ValueId x = model.feed(dims);
    const ValueId gated = model.excite(model.silu(model.depthwise(model.conv(x, {dims[1] * 3}))));
    EXPECT_THAT(model.verify({model.add("Add", {model.conv(gated, {dims[1]}), x})}),
                Not(Contains("Mul")));
  }
}

TEST(ConvChains, TakeTheMeanOfGroupsThatFitAVector) {
  const bool hasVectors = check(cpuInfo()).isa != "portable";
  for (const int64_t width : {2, 3, 4, 8, 16, 24}) {
    for (const Dims& dims : {Dims{2, 6, 9, 11}, Dims{1, 400, 2, 3}}) {
      SCOPED_TRACE(width);
      FusionCase model;
      const int64_t groups = dims[1] / 2;
      const ValueId wide = model.add("Relu", {model.conv(model.feed(dims), {groups * width})});
      const ValueId grouped = model.conv(wide, {groups * width, 3, dims[0], groups});
      const Texts ran = model.verify({model.conv(model.excite(model.add("Relu", {grouped})), {7})});
      if (hasVectors && (width == 2 || width == 4)) {
        EXPECT_THAT(ran, Not(Contains("ReduceMean")));
      }
    }
  }
}

TEST(ConvChains, StoreEachImagesMeanInsideAConcat) {
  for (const int64_t groups : {16, 4}) {
    FusionCase model;
    const ValueId x = model.conv(model.conv(model.feed({3, 5, 6, 7}), {16}), {16, 3, 1, groups});
    const ValueId pooled =
        model.join({model.add("GlobalMaxPool", {x}), model.add("GlobalAveragePool", {x})});
    model.verify({model.conv(pooled, {7})});
  }
}

TEST(StoredPieces, AreNotGivenToAConvolutionAsPlanesOrWeights) {
  FusionCase model;
  const auto secondHalf = [&](const Dims& dims) {
    return model.addWithOutputs(2, "Split", {model.add("Neg", {model.feed(dims)})},
                                {{"axis", int64_t{3}}})[1];
  };
  model.verify({model.conv(secondHalf({1, 3, 4, 10}), {8, 3}),
                model.add("Conv", {model.feed({1, 6, 5, 5}), secondHalf({4, 6, 3, 6})})});
}

TEST(ConvChains, PassOverANodeWithoutItsFirstOutput) {
  FusionCase model;
  const std::vector<ValueId> outputs = model.addWithOutputs(
      2, "RNN", {model.feed({4, 1, 3}), model.weights({1, 5, 3}, 3), model.weights({1, 5, 5}, 5)},
      {{"hidden_size", int64_t{5}}});
  model.graph().nodes.back().outputs[0] = kNoValue;
  model.verify({outputs[1]});
}

TEST(ConvChains, LeaveGroupsThatAddAResidual) {
  FusionCase model;
  const ValueId x = model.conv(model.feed({2, 3, 6, 5}), {12});
  const ValueId sums = model.add("Add", {model.conv(x, {12, 3, 1, 3}), x});
  EXPECT_THAT(model.verify({model.conv(model.excite(sums), {7})}), Not(Contains("ConvChain")));
}

TEST(ChannelGates, AreOnlyThoseWithOneValueForEachImageAndChannel) {
  const Dims own{2, 10, 1, 1};
  for (const Dims& gate : {own, Dims{1, 10, 1, 1}, Dims{2, 1, 1, 1}, Dims{2, 10, 5, 1}}) {
    FusionCase model;
    const ValueId image = model.conv(model.feed({2, 4, 5, 6}), {10, 3});
    const ValueId factors = model.conv(model.feed(gate), {gate[1]});
    const Texts ran = model.verify({model.conv(model.add("Mul", {factors, image}), {7})});
    EXPECT_EQ(std::count(ran.begin(), ran.end(), "Mul"), gate == own ? 0 : 1);
  }
}

TEST(ChannelGates, StayApartFromAWindowOrASecondReader) {
  FusionCase model;
  const ValueId x = model.conv(model.feed({2, 4, 6, 6}), {12});
  const ValueId shared = model.excite(x);
  const Texts ran =
      model.verify({model.conv(model.excite(x), {5, 3}), model.conv(model.excite(x), {5, 1, 2}),
                    model.conv(shared, {5}), shared});
  EXPECT_EQ(std::count(ran.begin(), ran.end(), "Mul"), 3);
}

TEST(Sparsity, ChangesNoValueHoweverTheWorkIsDivided) {
  // Half of a ReLU's results are zeros, which is near where the choice of kernel turns.
  for (const Layer& layer : {Layer{64}, Layer{58}, Layer{116}, Layer{250}, Layer{140, 3, 3}}) {
    FusionCase model;
    const ValueId x = model.add("Add", {model.feed({2, 400, 9, 11}), model.weights({1}, 100)});
    const ValueId sums = model.conv(model.add("Relu", {x}), layer);
    model.verify({model.add("Relu", {model.add("Add", {sums, model.conv(x, layer)})})});
  }
}

TEST(Epilogues, AddAResidualOnlyIfItHasTheOutputsShape) {
  for (const Dims& other : {Dims{2, 10, 5, 5}, Dims{2, 10, 1, 1}, Dims{1, 1, 5, 5}, Dims{5}}) {
    FusionCase model;
    const ValueId sums = model.conv(model.feed({2, 4, 5, 5}), {10, 3});
    model.verify({model.add("Relu", {model.add("Add", {model.feed(other), sums})})});
  }
}

TEST(Epilogues, KeepTheOrderOfAnActivationAndAResidual) {
  FusionCase model;
  const ValueId x = model.feed({1, 16, 6, 6});
  const ValueId active = model.add("Relu", {model.conv(x, {16, 3})});
  const ValueId scaled = model.add("Mul", {active, model.weights({16, 1, 1}, 1)});
  model.verify({model.add("Tanh", {model.add("Add", {scaled, x})})});
}

TEST(ChannelShuffles, ReadBothHalvesWhereTheyLie) {
  for (const int64_t half : {2, 7, 8, 16, 17, 58}) {
    SCOPED_TRACE(half);
    FusionCase model;
    const ValueId first = model.conv(model.feed({2, 5, 24, 13}), {2 * half});
    ValueId x = first;
    for (int unit = 0; unit < 2; ++unit) {
      const auto parts = model.addWithOutputs(2, "Split", {x, model.integers({half, half})},
                                              {{"axis", int64_t{1}}});
      const ValueId branch = model.conv(model.depthwise(model.conv(parts[1], {half})), {half});
      x = model.shuffle(unit == 0 ? model.join({parts[0], branch})
                                  : model.join({branch, parts[0]}));
    }
    // The last shuffle is stored inside this Concat.
    const Texts ran = model.verify({model.conv(model.join({first, x}), {9})});
    EXPECT_THAT(ran, Contains("Interleave").Times(2));
  }
}

TEST(ChannelShuffles, AreFoundWhereTheirSizesAreWorkedOutFromTheInput) {
  FusionCase model;
  const ValueId image = model.input(kFloat32, {-1, 3, -1, -1});
  const auto sizeOf = [&](int64_t axis) {
    return model.add("Shape", {image}, {{"start", axis}, {"end", axis + 1}});
  };
  const auto quarterOf = [&](int64_t axis) {
    const ValueId less = model.add("Add", {model.integers({-1}), sizeOf(axis)});
    return model.add("Add", {model.integers({1}), model.add("Div", {less, model.integers({4})})});
  };
  const auto reshape = [&](ValueId id, const Integers& channels) {
    const ValueId shape =
        model.join({sizeOf(0), model.integers(channels), quarterOf(2), quarterOf(3)}, 0);
    return model.add("Reshape", {id, shape}, {{"allowzero", int64_t{1}}});
  };
  const ValueId half = model.conv(image, {8, 3, 2});
  const ValueId joined = model.join({model.conv(half, {6, 3, 2}), model.conv(half, {6, 3, 2})});
  model.output(reshape(model.transpose(reshape(joined, {2, 6}), {0, 2, 1, 3, 4}), {12}));
  for (const Dims& dims : {Dims{2, 3, 13, 16}, Dims{1, 3, 1, 7}}) {
    const std::vector inputs{randomTensor(dims, 1)};
    EXPECT_THAT(model.executedOperators(inputs), Contains("Interleave"));
    EXPECT_TRUE(
        matches(model.run(inputs)[0], model.run(inputs, {.threads = 1, .optimize = false})[0]));
  }
}

TEST(ChannelShuffles, AreInterleavesOnlyOfTwoEqualHalves) {
  struct Shuffle {
    Integers pieces;
    int64_t axis;
    int64_t groups;
  };
  for (const Shuffle& shuffle :
       {Shuffle{{4, 8}, 1, 2}, Shuffle{{6, 6}, 1, 3}, Shuffle{{6, 6}, 1, 6}, Shuffle{{12}, 1, 2},
        Shuffle{{4, 4, 4}, 1, 2}, Shuffle{{6, 6}, 2, 2}, Shuffle{{1, 1}, 1, 2}}) {
    FusionCase model;
    const ValueId x = model.feed({2, 5, 4, 3});
    std::vector<ValueId> pieces;
    for (const int64_t channels : shuffle.pieces) {
      pieces.push_back(model.conv(x, {channels}));
    }
    const ValueId shuffled = model.shuffle(model.join(pieces, shuffle.axis), shuffle.groups);
    EXPECT_THAT(model.verify({model.conv(shuffled, {9})}), Not(Contains("Interleave")));
  }
}

TEST(ChannelShuffles, KeepWhatSomethingElseReads) {
  FusionCase model;
  const ValueId half = model.conv(model.feed({1, 5, 4, 3}), {10});
  const ValueId joined = model.join({half, model.depthwise(half)});
  const Texts ran = model.verify({model.conv(model.shuffle(joined), {3}), model.conv(joined, {3}),
                                  model.conv(model.shuffle(model.join({half, half})), {3}), half});
  EXPECT_THAT(ran, Contains("Interleave").Times(1));
}

TEST(SiblingProducts, MergeWhateverTheirWidthsAndEpilogues) {
  for (const int64_t rows : {1, 19, 150}) {
    FusionCase model;
    const ValueId x = model.feed({2, rows, 40});
    const auto project = [&](int64_t columns) {
      return model.add("MatMul", {x, model.weights({40, columns}, 40)});
    };
    const Texts ran = model.verify({model.add("Add", {project(128), model.weights({128}, 1)}),
                                    project(3), model.add("Tanh", {project(30)}),
                                    model.add("Mul", {project(70), model.scalar(kFloat32, 0.5)})});
    EXPECT_EQ(ran, Texts{"SiblingMatMuls"});
  }
}

TEST(SiblingProducts, DoNotHoldTheResultsOfParallelBranchesAtOnce) {
  FusionCase model;
  const ValueId x = model.feed({9, 16});
  const auto up = [&] { return model.add("MatMul", {x, model.weights({16, 64}, 16)}); };
  ValueId sum = x;
  for (int expert = 0; expert < 3; ++expert) {
    const ValueId hidden = model.add("Mul", {model.add("Relu", {up()}), up()});
    sum = model.add("Add", {sum, model.add("MatMul", {hidden, model.weights({64, 16}, 64)})});
  }
  EXPECT_THAT(model.verify({sum}), Contains("SiblingMatMuls").Times(3));
}

TEST(SiblingProducts, MergeEightAtMost) {
  FusionCase model;
  const ValueId x = model.feed({9, 16});
  std::vector<ValueId> results;
  for (int64_t columns = 1; columns <= 17; ++columns) {
    results.push_back(model.add("MatMul", {x, model.weights({16, columns}, 16)}));
  }
  EXPECT_EQ(model.verify(results), (Texts{"SiblingMatMuls", "SiblingMatMuls", "FusedMatMul"}));
}

TEST(FusedInputs, TakeInAPadOnEitherSideOfTheLayoutChange) {
  FusionCase model;
  const auto pad = [&](ValueId id) {
    return model.add("Pad", {id, model.integers({0, 0, 1, 0, 0, 0, 0, 1})});
  };
  // Two Pads in a row leave one for each of the portable pass and the CPU's.
  const ValueId features = model.conv(pad(pad(model.feed({1, 3, 9, 8}))), {8, 3});
  const ValueId pooled =
      model.add("AveragePool", {pad(pad(features))}, {{"kernel_shape", Integers{3, 3}}});
  EXPECT_THAT(model.verify({model.conv(pad(pad(pooled)), {8, 3})}), Not(Contains("Pad")));
}

TEST(InputFusion, ReadsATransposedLeftMatrixWhereItLies) {
  for (const Dims& sizes : {Dims{64, 5, 16}, Dims{301, 8, 73}, Dims{67, 512, 130}}) {
    for (const int64_t transposesRight : {0, 1}) {
      FusionCase model;
      const auto [rows, depth, columns] = std::tuple(sizes[0], sizes[1], sizes[2]);
      const ValueId left = model.feed({depth, rows});
      const ValueId right =
          model.feed(transposesRight == 1 ? Dims{columns, depth} : Dims{depth, columns});
      const ValueId product = model.add("Gemm", {left, right, model.feed({rows, columns})},
                                        {{"transA", int64_t{1}}, {"transB", transposesRight}});
      EXPECT_EQ(model.verify({model.add("Relu", {product})}), Texts{"FusedMatMul"})
          << concat(sizes);
    }
  }
}

TEST(InputFusion, ScalesARightMatrixAsItPacksIt) {
  for (const Dims& right : {Dims{9, 37, 21}, Dims{21, 37}, Dims{1, 37, 2000}}) {
    FusionCase model;
    const ValueId scaled = model.add("Mul", {model.scalar(kFloat32, 0.3), model.feed(right)});
    const ValueId weights = right.size() == 2 ? model.transpose(scaled, {1, 0}) : scaled;
    EXPECT_EQ(model.verify({model.add("MatMul", {model.feed({9, 65, 37}), weights})}),
              Texts{"FusedMatMul"})
        << concat(right);
  }
}

TEST(DepthSlices, DivideOnlyAMatrixThatIsNotTransposed) {
  for (const bool transposed : {false, true}) {
    FusionCase model;
    const ValueId row = model.feed({1, 520});
    const ValueId matrix = model.feed({520, 520});
    const ValueId right = transposed ? model.transpose(matrix, {1, 0}) : matrix;
    EXPECT_EQ(model.verify({model.add("MatMul", {row, right})}),
              (transposed ? Texts{"FusedMatMul"} : Texts{"FusedMatMul", "ReduceSum"}));
  }
}

}  // namespace
}  // namespace linnet::test
