/// MNN's configurations and hints as Linnet's options.
#pragma once

#include <linnet/linnet.h>

#include <MNN/Interpreter.hpp>
#include <string>
#include <utility>
#include <vector>

namespace MNN {

class Runtime {
 public:
  explicit Runtime(linnet::Runtime shared) : handle(std::move(shared)) {}

  linnet::Runtime handle;
};

/// What an Interpreter has been told about its later sessions.
struct SessionHints {
  bool runsCallbacks = true;
  bool defersResize = false;
  bool growsWeights = true;
  int decreaseRate = linnet::RuntimeOptions().decreaseRate;
  std::vector<int> cpus;
};

linnet::Result<linnet::Runtime> createRuntimeFor(const ScheduleConfig& config,
                                                 const SessionHints& hints);

/// A session's options, but for its runtime, and the outputs that it shows.
struct Schedule {
  linnet::SessionOptions options;
  std::vector<std::string> outputs;
};

linnet::Result<Schedule> scheduleFor(const linnet::Interpreter& model,
                                     const std::vector<ScheduleConfig>& configs,
                                     const SessionHints& hints);

}  // namespace MNN
