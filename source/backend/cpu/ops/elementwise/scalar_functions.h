/// Functions of one double, from the C library: for float64, and for operators with no kernel.
#pragma once

#include <map>
#include <string_view>

#include "backend/cpu/kernels/elementwise.h"

namespace linnet::cpu::scalar {

double evaluate(const Activation& activation, double x);
double evaluate(const kernels::UnaryFunction& function, double x);

using RealFunction = double (*)(double);

/// The operators that are too rare to earn a kernel on every tier.
const std::map<std::string_view, RealFunction>& libraryFunctions();

}  // namespace linnet::cpu::scalar
