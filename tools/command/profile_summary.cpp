#include "command/profile_summary.h"

#include <algorithm>
#include <map>

#include "command/quantile.h"

namespace linnet::command {
namespace {

double medianDuration(const std::vector<Profile>& runs, size_t position) {
  const std::string& name = runs.front().operators[position].name;
  std::vector<double> durations;
  for (const Profile& run : runs) {
    if (position < run.operators.size() && run.operators[position].name == name) {
      durations.push_back(run.operators[position].durationMs);
    }
  }
  return quantile(durations, 0.5);
}

void addToTotal(OperatorTotal& total, const OperatorProfile& entry) {
  ++total.count;
  total.durationMs += entry.durationMs;
  total.flops += entry.flops;
}

}  // namespace

ProfileSummary summarizeProfiles(const std::vector<Profile>& runs) {
  ProfileSummary summary;
  summary.operators = runs.front().operators;
  std::map<std::string, OperatorTotal> byType;
  for (size_t position = 0; position < summary.operators.size(); ++position) {
    OperatorProfile& entry = summary.operators[position];
    entry.durationMs = medianDuration(runs, position);
    byType[entry.op].op = entry.op;
    addToTotal(byType[entry.op], entry);
    addToTotal(summary.whole, entry);
  }
  for (const auto& [op, total] : byType) {
    summary.totals.push_back(total);
  }
  std::stable_sort(summary.totals.begin(), summary.totals.end(),
                   [](const OperatorTotal& left, const OperatorTotal& right) {
                     return left.durationMs > right.durationMs;
                   });
  return summary;
}

}  // namespace linnet::command
