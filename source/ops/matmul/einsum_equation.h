#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linnet {

/// An Einsum equation with one character for each axis. The axes of an ellipsis are given
/// characters from '0' up, counted from the last, so that they line up as in broadcasting.
struct EinsumEquation {
  std::vector<std::string> operands;
  std::string output;
};

/// Refuses a malformed equation, or one that does not fit the operands' ranks. Empty if an operand
/// has both an ellipsis and an unknown rank.
std::optional<EinsumEquation> parseEinsum(std::string_view text,
                                          std::span<const std::optional<int>> ranks);

}  // namespace linnet
