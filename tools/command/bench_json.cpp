#include <cstdint>
#include <string>
#include <vector>

#include "command/bench_report.h"
#include "command/formatting.h"
#include "command/json.h"
#include "command/profile_summary.h"

namespace linnet::command {
namespace {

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

std::string reportAsJson(const std::vector<Measurement>& measurements) {
  Json array = Json::array();
  for (const Measurement& measured : measurements) {
    array.push_back(measurementAsJson(measured));
  }
  return textOfJson(array);
}

}  // namespace linnet::command
