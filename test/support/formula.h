/// Formulas over one float input, for tests of the passes that recognise them.
#pragma once

#include <gmock/gmock.h>

#include <functional>

#include "support/test_model.h"

namespace linnet::test {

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
inline Texts operatorsFor(const std::function<Term(Term)>& formula) {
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

inline auto isOnly(std::string_view op) {
  return testing::ElementsAre(std::string(op));
}

inline auto lacks(std::string_view op) {
  return testing::Not(testing::Contains(std::string(op)));
}

}  // namespace linnet::test
