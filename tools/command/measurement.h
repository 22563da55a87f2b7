/// Times one model.
#pragma once

#include <linnet/session.h>
#include <linnet/shape.h>

#include <cstddef>
#include <string>
#include <vector>

#include "command/command_line.h"
#include "command/terminal.h"

namespace linnet::command {

struct MeasuredInput {
  std::string name;
  Shape shape;
};

struct Measurement {
  std::string model;
  std::vector<MeasuredInput> inputs;
  std::string isa;
  int threads = 0;
  Precision precision = Precision::kFp32;
  Precision weightPrecision = Precision::kFp32;

  double loadMs = 0;      ///< Reading the model and making a session.
  double firstRunMs = 0;  ///< With planning and packing.
  int runs = 0;
  double minMs = 0;
  double medianMs = 0;
  double p90Ms = 0;
  size_t peakResidentBytes = 0;
  size_t arenaBytes = 0;

  std::vector<Profile> profiles;  ///< One for each run, if asked for.
  double peakGflops = 0;          ///< Of all the threads together; set with the profiles.
};

/// Interpolates between the two nearest values, of which there must be at least one.
double quantile(std::vector<double> values, double fraction);

Measurement measureModel(const std::string& path, const Options& options,
                         const ProgressLine& progress);

}  // namespace linnet::command
