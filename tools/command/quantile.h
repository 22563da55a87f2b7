#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace linnet::command {

/// Interpolates between the two nearest values, of which there must be at least one.
inline double quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return std::lerp(values[below], values[above], position - static_cast<double>(below));
}

}  // namespace linnet::command
