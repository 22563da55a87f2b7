#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "command/bench_report.h"
#include "command/command_line.h"
#include "command/failure.h"
#include "command/measurement.h"
#include "command/terminal.h"
#include "system/files.h"

namespace linnet::command {
namespace {

std::vector<std::string> modelsIn(const std::string& folder) {
  std::vector<std::string> models;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::filesystem::path extension = entry.path().extension();
    if ((extension == ".onnx" || extension == ".gguf" || extension == ".mnn" ||
         extension == ".lnn") &&
        !entry.is_directory()) {
      models.push_back(entry.path().native());
    }
  }
  if (models.empty()) {
    fail(ErrorCode::kIo, "the folder ", quote(folder), " holds no .onnx, .gguf, .mnn or .lnn file");
  }
  std::sort(models.begin(), models.end());
  return models;
}

std::vector<std::string> expandFolders(const std::vector<std::string>& paths) {
  std::vector<std::string> models;
  for (const std::string& path : paths) {
    std::error_code leftForTheLoader;
    if (std::filesystem::is_directory(path, leftForTheLoader)) {
      const std::vector<std::string> found = modelsIn(path);
      models.insert(models.end(), found.begin(), found.end());
    } else {
      models.push_back(path);
    }
  }
  return models;
}

/// One refused model among several is reported, and does not stop the rest.
std::vector<Measurement> measureAll(const Options& options) {
  std::vector<Measurement> measurements;
  for (const std::string& path : options.models) {
    try {
      const ProgressLine progress(!options.json);
      measurements.push_back(measureModel(path, options, progress));
    } catch (const Failure& failure) {
      if (options.models.size() == 1 || failure.error().code() == ErrorCode::kBadOption) {
        throw;
      }
      printMessage(concat("skipping ", quote(path), ": ", failure.what()));
    }
  }
  return measurements;
}

}  // namespace

ExitStatus benchModels(const Options& options) {
  Options expanded = options;
  expanded.models = expandFolders(options.models);

  // Opened first, so that a bad path is refused before the wait.
  std::optional<AtomicFile> trace;
  if (!options.tracePath.empty()) {
    if (expanded.models.size() > 1) {
      fail(ErrorCode::kBadOption, "--trace takes one model, but there are ",
           expanded.models.size());
    }
    trace.emplace(options.tracePath, ReadAccess());
  }

  const std::vector<Measurement> measurements = measureAll(expanded);
  if (measurements.empty()) {
    return kExitRefused;
  }
  if (trace) {
    trace->append(unwrap(toTraceJson(measurements.front().profiles)));
    trace->commit(AtomicFile::Flush::kNo);
  }
  print(options.json ? reportAsJson(measurements) : reportAsTables(measurements));
  return measurements.size() == expanded.models.size() ? kExitSuccess : kExitRefused;
}

}  // namespace linnet::command
