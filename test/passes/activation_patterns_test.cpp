#include <gmock/gmock.h>

#include <functional>

#include "backend/cpu/fusions/row_norms.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

/// A value in a model, with operators that add nodes, so that a test reads as its formula.
struct Term {
  Term call(const char* op) const { return {model, model->add(op, {id})}; }
  Term call(const char* op, Term other) const { return {model, model->add(op, {id, other.id})}; }
  Term call(const char* op, double other) const { return call(op, number(other)); }
  Term number(double value) const { return {model, model->scalar(kFloat32, value)}; }
  Term weights(const Dims& dims, uint32_t seed) const {
    return {model, model->constant(randomTensor(dims, seed))};
  }
  Term mean(const Integers& axes = {-1}) const {
    return call("ReduceMean", {model, model->integers(axes)});
  }
  Term clip(double low, double high) const {
    return {model, model->add("Clip", {id, number(low).id, number(high).id})};
  }

  Term operator+(auto other) const { return call("Add", other); }
  Term operator-(auto other) const { return call("Sub", other); }
  Term operator*(auto other) const { return call("Mul", other); }
  Term operator/(auto other) const { return call("Div", other); }

  TestModel* model;
  ValueId id;
};

/// The operators that run for a formula, whose results must be those without the passes.
Texts operatorsFor(const std::function<Term(Term)>& formula) {
  TestModel model;
  model.output(formula({&model, model.input(kFloat32, {-1, 5, 19})}).id);
  const std::vector<Constant> inputs{randomTensor({2, 5, 19}, 1, -5, 5)};
  const std::vector<Constant> fused = model.run(inputs);
  const std::vector<Constant> plain = model.run(inputs, {.threads = 1, .optimize = false});
  for (size_t index = 0; index < plain.size(); ++index) {
    EXPECT_TRUE(matches(fused[index], plain[index], 3e-6));
  }
  return model.executedOperators(inputs);
}

auto isOnly(std::string_view op) {
  return testing::ElementsAre(std::string(op));
}

auto lacks(std::string_view op) {
  return testing::Not(testing::Contains(std::string(op)));
}

TEST(ArithmeticPatterns, FindExactGeluInAnyGrouping) {
  EXPECT_THAT(operatorsFor([](Term x) { return x * ((x / 1.4142135).call("Erf") + 1.0) * 0.5; }),
              isOnly("Gelu"));
  EXPECT_THAT(operatorsFor([](Term x) {
                return x * (x.number(0.5) * ((x * 0.70710678).call("Erf") + 1.0));
              }),
              isOnly("Gelu"));
  EXPECT_THAT(operatorsFor([](Term x) {
                return (x * 0.5) * (x.number(1) - (x.call("Neg") * 0.70710678).call("Erf"));
              }),
              isOnly("Gelu"));
}

TEST(ArithmeticPatterns, KeepGeluWithTanhAsItIs) {
  EXPECT_THAT(operatorsFor([](Term x) {
                return (x * 0.5) *
                       (((x + x.call("Pow", 3.0) * 0.044715) * 0.7978846).call("Tanh") + 1.0);
              }),
              isOnly("Gelu"));
  EXPECT_THAT(operatorsFor([](Term x) {
                return (x * 0.5) *
                       (((x * 0.7978846) * (x * 0.044715 * x + 1.0)).call("Tanh") + 1.0);
              }),
              isOnly("Gelu"));
}

TEST(ArithmeticPatterns, FindOtherGates) {
  EXPECT_THAT(operatorsFor([](Term x) { return x * x.call("Sigmoid"); }), isOnly("Swish"));
  EXPECT_THAT(operatorsFor([](Term x) { return (x * 1.702).call("Sigmoid") * x; }),
              isOnly("Swish"));
  EXPECT_THAT(operatorsFor([](Term x) { return x * x.call("Softplus").call("Tanh"); }),
              isOnly("Mish"));
  EXPECT_THAT(operatorsFor([](Term x) { return x * (x + 3.0).clip(0, 6) / 6.0; }),
              isOnly("HardSwish"));
  EXPECT_THAT(operatorsFor([](Term x) {
                return x * ((x + 3.0).call("Relu").call("Min", 6.0) * 0.16666667);
              }),
              isOnly("HardSwish"));
  EXPECT_THAT(
      operatorsFor([](Term x) {
        return x * Term{x.model, x.model->add("HardSigmoid", {x.id}, {{"alpha", 1.0f / 6}})};
      }),
      isOnly("HardSwish"));
}

TEST(ArithmeticPatterns, LeaveNearMissesAlone) {
  EXPECT_THAT(operatorsFor([](Term x) { return x * ((x / 1.41).call("Erf") + 1.0) * 0.5; }),
              lacks("Gelu"));
  EXPECT_THAT(operatorsFor([](Term x) { return x * (x + 1.0).call("Sigmoid"); }), lacks("Swish"));
  EXPECT_THAT(operatorsFor([](Term x) { return x * (x * 1e30 * 1e30).call("Sigmoid"); }),
              lacks("Swish"));
  EXPECT_THAT(operatorsFor([](Term x) { return x * x.call("HardSigmoid"); }), lacks("HardSwish"));
  EXPECT_THAT(operatorsFor([](Term x) {
                const Term addsAnAxis{x.model, x.model->constant(floats({1, 1, 1, 1}, {2}))};
                return x * (x * addsAnAxis).call("Sigmoid");
              }),
              lacks("Swish"));
  EXPECT_THAT(operatorsFor([](Term x) { return x / ((x * x).mean({1}) + 1e-5).call("Sqrt"); }),
              lacks(cpu::kRowNorm));
}

TEST(ArithmeticPatterns, SimplifyClampsAndPowers) {
  EXPECT_THAT(operatorsFor([](Term x) { return x.number(-1).call("Max", x).call("Min", 2.0); }),
              isOnly("Clip"));
  EXPECT_THAT(operatorsFor([](Term x) { return x.call("Min", 1.0).call("Max", 2.0); }),
              testing::SizeIs(2));
  EXPECT_THAT(operatorsFor([](Term x) { return x.call("Pow", 1.0).call("Pow", 2.0); }),
              isOnly("Mul"));
}

TEST(ArithmeticPatterns, FindLayerNorm) {
  EXPECT_THAT(operatorsFor([](Term x) {
                const Term deviation = x - x.mean();
                return deviation / (deviation.call("Pow", 2.0).mean() + 1e-2).call("Sqrt") *
                           x.weights({19}, 2) +
                       x.weights({19}, 3);
              }),
              isOnly(cpu::kRowNorm));
  EXPECT_THAT(operatorsFor([](Term x) {
                const Term mean = x.mean({1, 2});
                const Term inverse =
                    (((x - mean) * (x - mean)).mean({1, 2}) + 1e-2).call("Sqrt").call("Reciprocal");
                const Term factor = inverse * x.weights({5, 19}, 2);
                return x * factor + (x.weights({5, 19}, 3) - mean * factor);
              }),
              isOnly(cpu::kRowNorm));
}

TEST(ArithmeticPatterns, FindRmsNorm) {
  EXPECT_THAT(operatorsFor([](Term x) {
                return x.weights({19}, 2) *
                       (x * (x.number(1) / (x.call("Pow", 2.0).mean() + 1e-2).call("Sqrt")));
              }),
              isOnly(cpu::kRowNorm));
  EXPECT_THAT(operatorsFor([](Term x) { return x * ((x * x).mean() + 1e-2).call("Pow", -0.5); }),
              isOnly(cpu::kRowNorm));
}

TEST(ArithmeticPatterns, FuseAResidualWhoseSumMayHaveOtherReaders) {
  const auto norm = [](Term x) { return x.call("LayerNormalization", x.weights({19}, 2)); };
  EXPECT_THAT(operatorsFor([&](Term x) { return norm(x + x.call("Sin")); }), lacks("Add"));
  EXPECT_THAT(operatorsFor([&](Term x) {
                const Term sum = x.call("Cos") + x.call("Sin");
                const Term early = sum.call("Abs");
                x.model->output(sum.id);
                return norm(sum) * early;
              }),
              lacks("Add"));
  EXPECT_THAT(operatorsFor([&](Term x) { return norm(x + x.weights({19}, 3)); }),
              testing::Contains("Add"));
}

}  // namespace
}  // namespace linnet::test
