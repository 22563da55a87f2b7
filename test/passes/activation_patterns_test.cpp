#include "support/formula.h"

namespace linnet::test {
namespace {

TEST(ActivationPatterns, FindExactGeluInAnyGrouping) {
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

TEST(ActivationPatterns, KeepGeluWithTanhAsItIs) {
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

TEST(ActivationPatterns, FindOtherGates) {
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

TEST(ActivationPatterns, LeaveNearMissesAlone) {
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
}

TEST(ActivationPatterns, SimplifyClampsAndPowers) {
  EXPECT_THAT(operatorsFor([](Term x) { return x.number(-1).call("Max", x).call("Min", 2.0); }),
              isOnly("Clip"));
  EXPECT_THAT(operatorsFor([](Term x) { return x.call("Min", 1.0).call("Max", 2.0); }),
              testing::SizeIs(2));
  EXPECT_THAT(operatorsFor([](Term x) { return x.call("Pow", 1.0).call("Pow", 2.0); }),
              isOnly("Mul"));
}

}  // namespace
}  // namespace linnet::test
