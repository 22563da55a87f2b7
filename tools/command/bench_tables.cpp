#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "command/bench_report.h"
#include "command/formatting.h"
#include "command/profile_summary.h"
#include "command/table.h"

namespace linnet::command {
namespace {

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

}  // namespace linnet::command
