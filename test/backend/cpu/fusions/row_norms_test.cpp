#include "backend/cpu/fusions/row_norms.h"
#include "support/formula.h"

namespace linnet::test {
namespace {

TEST(RowNorms, FindLayerNorm) {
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

TEST(RowNorms, FindRmsNorm) {
  EXPECT_THAT(operatorsFor([](Term x) {
                return x.weights({19}, 2) *
                       (x * (x.number(1) / (x.call("Pow", 2.0).mean() + 1e-2).call("Sqrt")));
              }),
              isOnly(cpu::kRowNorm));
  EXPECT_THAT(operatorsFor([](Term x) { return x * ((x * x).mean() + 1e-2).call("Pow", -0.5); }),
              isOnly(cpu::kRowNorm));
}

TEST(RowNorms, FuseAResidualWhoseSumMayHaveOtherReaders) {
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

TEST(RowNorms, LeaveAMeanOverAMiddleAxisAlone) {
  EXPECT_THAT(operatorsFor([](Term x) { return x / ((x * x).mean({1}) + 1e-5).call("Sqrt"); }),
              lacks(cpu::kRowNorm));
}

}  // namespace

}  // namespace linnet::test
