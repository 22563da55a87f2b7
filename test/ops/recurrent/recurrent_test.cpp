#include <cmath>

#include "support/tabulate.h"

namespace linnet::test {
namespace {

constexpr int64_t kSteps = 4;
constexpr int64_t kBatch = 3;
constexpr int64_t kFeatures = 5;
constexpr int64_t kUnits = 19;

double logistic(double value) {
  return 1 / (1 + std::exp(-value));
}

/// A bidirectional layer with sequences of unequal length, and ONNX's equations for it.
struct PlainRecurrent {
  using State = std::vector<double>;

  /// The part of a gate that comes from the input, or from a state.
  double fromInput(int64_t gate, int64_t unit) const {
    double sum = at(bias, {direction, gate * kUnits + unit});
    for (int64_t index = 0; index < kFeatures; ++index) {
      sum += at(input, {time, item, index}) *
             at(inputWeights, {direction, gate * kUnits + unit, index});
    }
    return sum;
  }

  double fromState(int64_t gate, int64_t unit, const State& state) const {
    double sum = at(bias, {direction, (gates + gate) * kUnits + unit});
    for (int64_t index = 0; index < kUnits; ++index) {
      sum += state[index] * at(stateWeights, {direction, gate * kUnits + unit, index});
    }
    return sum;
  }

  State step(const State& hidden, State& cell) const {
    const auto sum = [&](int64_t gate, int64_t unit) {
      return fromInput(gate, unit) + fromState(gate, unit, hidden);
    };
    State reset = hidden;
    for (int64_t unit = 0; gates == 3 && unit < kUnits; ++unit) {
      reset[unit] *= logistic(sum(1, unit));
    }
    State next(kUnits);
    for (int64_t unit = 0; unit < kUnits; ++unit) {
      const auto open = [&](int64_t gate) {
        return logistic(
            sum(gate, unit) +
            (variant ? at(peepholes, {direction, gate * kUnits + unit}) * cell[unit] : 0));
      };
      if (gates == 1) {
        next[unit] = variant ? std::max(sum(0, unit), 0.0) : std::tanh(sum(0, unit));
      } else if (gates == 3) {
        const double own = variant ? logistic(sum(1, unit)) * fromState(2, unit, hidden)
                                   : fromState(2, unit, reset);
        next[unit] =
            std::lerp(std::tanh(fromInput(2, unit) + own), hidden[unit], logistic(sum(0, unit)));
      } else {
        cell[unit] = open(2) * cell[unit] + open(0) * std::tanh(sum(3, unit));
        next[unit] = open(1) * std::tanh(cell[unit]);
      }
    }
    return next;
  }

  void check(std::string_view op, Attributes attributes) {
    std::vector<double> all(kSteps * 2 * kBatch * kUnits);
    std::array<std::vector<double>, 2> last;
    for (direction = 0; direction < 2; ++direction) {
      for (item = 0; item < kBatch; ++item) {
        const auto start =
            initial.values<float>().subspan((direction * kBatch + item) * kUnits, kUnits);
        State hidden(start.begin(), start.end());
        State cell = hidden;
        const int64_t length = lengths.integer(item);
        for (int64_t done = 0; done < length; ++done) {
          time = direction == 0 ? done : length - 1 - done;
          hidden = step(hidden, cell);
          std::copy(hidden.begin(), hidden.end(),
                    &all[((time * 2 + direction) * kBatch + item) * kUnits]);
        }
        last[0].insert(last[0].end(), hidden.begin(), hidden.end());
        last[1].insert(last[1].end(), cell.begin(), cell.end());
      }
    }
    std::vector<std::optional<Constant>> inputs{input, inputWeights, stateWeights,
                                                bias,  lengths,      initial};
    if (gates == 4) {
      inputs.insert(inputs.end(), {initial, variant ? std::optional(peepholes) : std::nullopt});
    }
    attributes.set("direction", "bidirectional");
    const auto outputs = runOperatorWithOutputs(gates == 4 ? 3 : 2, op, inputs, attributes);
    EXPECT_TRUE(matches(outputs[0], tensor(kFloat32, {kSteps, 2, kBatch, kUnits}, all)));
    for (size_t index = 1; index < outputs.size(); ++index) {
      EXPECT_TRUE(matches(outputs[index], tensor(kFloat32, initial.dims(), last[index - 1])));
    }
  }

  int64_t gates;
  bool variant;  ///< Relu for RNN, linear_before_reset for GRU and peepholes for LSTM.

  Constant input = randomTensor({kSteps, kBatch, kFeatures}, 1);
  Constant inputWeights = randomTensor({2, (gates * kUnits), kFeatures}, 2);
  Constant stateWeights = randomTensor({2, (gates * kUnits), kUnits}, 3, -0.3F, 0.3F);
  Constant bias = randomTensor({2, 2 * (gates * kUnits)}, 4);
  Constant lengths = tensor(kInt32, {kBatch}, {4, 1, 3});
  Constant initial = randomTensor({2, kBatch, kUnits}, 5);
  Constant peepholes = randomTensor({2, 3 * kUnits}, 6);
  int64_t direction = 0;
  int64_t item = 0;
  int64_t time = 0;
};

TEST(Recurrent, RnnFollowsItsEquations) {
  PlainRecurrent{1, false}.check("RNN", {});
  PlainRecurrent{1, true}.check("RNN", {{"activations", Texts{"Relu", "Relu"}}});
}

TEST(Recurrent, GruFollowsItsEquations) {
  PlainRecurrent{3, false}.check("GRU", {});
  PlainRecurrent{3, true}.check("GRU", {setting("linear_before_reset", 1)});
}

TEST(Recurrent, LstmFollowsItsEquations) {
  PlainRecurrent{4, false}.check("LSTM", {});
  PlainRecurrent{4, true}.check("LSTM", {});
}

TEST(Recurrent, TheBatchMayComeFirst) {
  const PlainRecurrent layer{3, false};
  const auto runOn = [&](const Constant& input, int64_t layout) {
    return runOperator("GRU", {input, layer.inputWeights, layer.stateWeights},
                       {{"direction", "bidirectional"}, {"layout", layout}});
  };
  const Constant usual = runOn(layer.input, 0);
  EXPECT_EQ(runOn(tabulate({kBatch, kSteps, kFeatures},
                           [&](const Dims& i) {
                             return at(layer.input, {i[1], i[0], i[2]});
                           }),
                  1),
            tabulate({kBatch, kSteps, 2, kUnits}, [&](const Dims& i) {
              return at(usual, {i[1], i[2], i[0], i[3]});
            }));
}

TEST(Recurrent, RefusesALengthBeyondTheSequence) {
  const Constant one = floats({1, 1, 1}, {1});
  EXPECT_THAT(refusal([&] {
                runOperator("RNN", {one, one, one, std::nullopt, tensor(kInt32, {1}, {2})});
              }),
              testing::HasSubstr("length 2"));
}

}  // namespace
}  // namespace linnet::test
