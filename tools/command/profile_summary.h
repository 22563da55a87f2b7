/// Boils the profiles of many runs down to one.
#pragma once

#include <linnet/session.h>

#include <cstddef>
#include <string>
#include <vector>

namespace linnet::command {

struct OperatorTotal {
  std::string op;
  size_t count = 0;
  double durationMs = 0;
  double flops = 0;
};

struct ProfileSummary {
  std::vector<OperatorProfile> operators;  ///< In order, each with its median time.
  std::vector<OperatorTotal> totals;       ///< By operator type, slowest first.
  OperatorTotal whole;
};

/// Follows the first run. Where control flow differs between runs, an operator's median is over the
/// runs that have it in the same place.
ProfileSummary summarizeProfiles(const std::vector<Profile>& runs);

inline double gflopsOf(double flops, double milliseconds) {
  return milliseconds > 0 ? flops / milliseconds / 1e6 : 0;
}

}  // namespace linnet::command
