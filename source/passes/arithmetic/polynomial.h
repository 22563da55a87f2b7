/// Exporters order and group the factors of a formula in many ways. Multiplied out, they all agree.
#pragma once

#include <array>
#include <optional>

#include "graph/use_index.h"

namespace linnet::passes {

/// plain(x) + g * gated(x), for two values x and g.
struct Polynomial {
  /// Of 1, x, x^2 and x^3.
  using Coefficients = std::array<double, 4>;

  Coefficients plain{};
  Coefficients gated{};

  /// Whether they differ by no more than constants that were written with six digits do.
  bool resembles(const Polynomial& other) const;
};

/// Whether expandPolynomial looks through the operator.
bool isPolynomialStep(const Node& node);

/// Value `id` in terms of `x` and `g`, if a few nodes compute it from those and constant numbers.
std::optional<Polynomial> expandPolynomial(const Graph& graph, const UseIndex& uses, ValueId id,
                                           ValueId x, ValueId g = kNoValue);

}  // namespace linnet::passes
