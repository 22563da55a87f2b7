#include "command/bench_report.h"

#include <linnet/session.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "command/formatting.h"
#include "command/json.h"
#include "command/measurement.h"

namespace linnet::command {
namespace {

struct OperatorTotal {
  std::string op;
  size_t count = 0;
  double durationMs = 0;
  double flops = 0;
};

/// The profiles of many runs, boiled down to one.
struct ProfileSummary {
  std::vector<OperatorProfile> operators;  ///< In order, each with its median time.
  std::vector<OperatorTotal> totals;       ///< By operator type, slowest first.
  OperatorTotal whole;
};

double gflopsOf(double flops, double milliseconds) {
  return milliseconds > 0 ? flops / milliseconds / 1e6 : 0;
}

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

/// Follows the first run. Where control flow differs between runs, an operator's median is over the
/// runs that have it in the same place.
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

std::string timingTable(const std::vector<Measurement>& measurements) {
  Table table({{"model"},
               {"median ms", Table::kRight},
               {"min ms", Table::kRight},
               {"p90 ms", Table::kRight},
               {"load ms", Table::kRight},
               {"first ms", Table::kRight},
               {"peak MB", Table::kRight},
               {"arena MB", Table::kRight},
               {"threads", Table::kRight},
               {"isa"}});
  for (const Measurement& measured : measurements) {
    table.addRow(
        {printable(measured.model), fixedPoint(measured.medianMs, 3), fixedPoint(measured.minMs, 3),
         fixedPoint(measured.p90Ms, 3), fixedPoint(measured.loadMs, 1),
         fixedPoint(measured.firstRunMs, 1), fixedPoint(toMegabytes(measured.peakResidentBytes), 1),
         fixedPoint(toMegabytes(measured.arenaBytes), 1), concat(measured.threads), measured.isa});
  }
  return table.text();
}

/// Rows that begin with a time, its share of the whole, and the rate of arithmetic.
class CostTable {
 public:
  CostTable(std::vector<Table::Column> details, double wholeMs, double peakGflops)
      : table_(withCosts(std::move(details))), wholeMs_(wholeMs), peakGflops_(peakGflops) {}

  void addRow(double milliseconds, double flops, std::vector<std::string> details) {
    const double gflops = gflopsOf(flops, milliseconds);
    details.insert(details.begin(), {fixedPoint(milliseconds, 3), percent(milliseconds, wholeMs_),
                                     flops > 0 ? fixedPoint(gflops, 1) : "",
                                     flops > 0 ? percent(gflops, peakGflops_) : ""});
    table_.addRow(details);
  }

  std::string text() const { return table_.text(); }

 private:
  static std::vector<Table::Column> withCosts(std::vector<Table::Column> details) {
    details.insert(details.begin(), {{"ms", Table::kRight},
                                     {"share", Table::kRight},
                                     {"GFLOP/s", Table::kRight},
                                     {"of peak", Table::kRight}});
    return details;
  }

  static std::string percent(double part, double whole) {
    return fixedPoint(whole > 0 ? 100 * part / whole : 0, 1) + "%";
  }

  Table table_;
  double wholeMs_;
  double peakGflops_;
};

std::string profileTables(const Measurement& measured) {
  const ProfileSummary summary = summarizeProfiles(measured.profiles);
  const OperatorTotal& whole = summary.whole;

  CostTable operators({{"operator"}, {"algorithm"}, {"output"}, {"name"}}, whole.durationMs,
                      measured.peakGflops);
  for (const OperatorProfile& entry : summary.operators) {
    operators.addRow(entry.durationMs, entry.flops,
                     {printable(entry.op), printable(entry.algorithm), entry.outputShape.toString(),
                      printable(entry.name)});
  }

  CostTable totals({{"count", Table::kRight}, {"operator"}}, whole.durationMs, measured.peakGflops);
  for (const OperatorTotal& total : summary.totals) {
    totals.addRow(total.durationMs, total.flops, {concat(total.count), printable(total.op)});
  }
  totals.addRow(whole.durationMs, whole.flops, {concat(whole.count), "all"});

  return concat("\n", printable(measured.model), ": medians of ", measured.runs,
                " runs; the peak is ", fixedPoint(measured.peakGflops, 1), " GFLOP/s\n",
                operators.text(), "\n", totals.text());
}

Json shapeAsJson(const Shape& shape) {
  return std::vector<int64_t>(shape.begin(), shape.end());
}

void addProfile(const Measurement& measured, Json& object) {
  const ProfileSummary summary = summarizeProfiles(measured.profiles);
  object["peak_gflops"] = measured.peakGflops;
  object["operators"] = Json::array();
  for (const OperatorProfile& entry : summary.operators) {
    object["operators"].push_back({{"name", entry.name},
                                   {"op", entry.op},
                                   {"algorithm", entry.algorithm},
                                   {"output_shape", shapeAsJson(entry.outputShape)},
                                   {"median_ms", entry.durationMs},
                                   {"gflops", gflopsOf(entry.flops, entry.durationMs)}});
  }
  object["operator_totals"] = Json::array();
  for (const OperatorTotal& total : summary.totals) {
    object["operator_totals"].push_back({{"op", total.op},
                                         {"count", total.count},
                                         {"total_ms", total.durationMs},
                                         {"gflops", gflopsOf(total.flops, total.durationMs)}});
  }
}

Json measurementAsJson(const Measurement& measured) {
  Json inputs = Json::array();
  for (const MeasuredInput& input : measured.inputs) {
    inputs.push_back({{"name", input.name}, {"shape", shapeAsJson(input.shape)}});
  }
  Json object = {{"model", measured.model},
                 {"median_ms", measured.medianMs},
                 {"min_ms", measured.minMs},
                 {"p90_ms", measured.p90Ms},
                 {"load_ms", measured.loadMs},
                 {"first_run_ms", measured.firstRunMs},
                 {"peak_rss_mb", toMegabytes(measured.peakResidentBytes)},
                 {"arena_mb", toMegabytes(measured.arenaBytes)},
                 {"isa", measured.isa},
                 {"threads", measured.threads},
                 {"precision", describePrecision(measured.precision)},
                 {"weight_precision", describePrecision(measured.weightPrecision)},
                 {"runs", measured.runs},
                 {"inputs", inputs}};
  if (!measured.profiles.empty()) {
    addProfile(measured, object);
  }
  return object;
}

}  // namespace

std::string reportAsTables(const std::vector<Measurement>& measurements) {
  std::string text = timingTable(measurements);
  for (const Measurement& measured : measurements) {
    if (!measured.profiles.empty()) {
      text += profileTables(measured);
    }
  }
  return text;
}

std::string reportAsJson(const std::vector<Measurement>& measurements) {
  Json array = Json::array();
  for (const Measurement& measured : measurements) {
    array.push_back(measurementAsJson(measured));
  }
  return textOfJson(array);
}

}  // namespace linnet::command
