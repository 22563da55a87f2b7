#include "compat/mnn/schedule.h"

#include <algorithm>

namespace MNN {
namespace {

/// MNN's modes are listed as normal, high and low.
template <typename Mode>
Mode modeFor(int given) {
  if (given == BackendConfig::Memory_High) {
    return Mode::kHigh;
  }
  return given == BackendConfig::Memory_Low ? Mode::kLow : Mode::kNormal;
}

linnet::Precision precisionFor(BackendConfig::PrecisionMode given) {
  if (given == BackendConfig::Precision_Low) {
    return linnet::Precision::kFp16;
  }
  return given == BackendConfig::Precision_Low_BF16 ? linnet::Precision::kBf16
                                                    : linnet::Precision::kFp32;
}

BackendConfig backendOf(const ScheduleConfig& config) {
  return config.backendConfig != nullptr ? *config.backendConfig : BackendConfig();
}

bool hasTensor(const std::vector<linnet::TensorInfo>& tensors, const std::string& name) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [&](const linnet::TensorInfo& tensor) { return tensor.name == name; });
}

}  // namespace

linnet::Result<linnet::Runtime> createRuntimeFor(const ScheduleConfig& config,
                                                 const SessionHints& hints) {
  const linnet::Result<linnet::CpuInfo> cpu = linnet::cpuInfo();
  if (!cpu) {
    return cpu.error();
  }
  size_t available = 0;
  for (const linnet::CoreGroupInfo& group : cpu->groups) {
    available += group.cpus.size();
  }
  const auto most = static_cast<int>(hints.cpus.empty() ? available : hints.cpus.size());
  // For a GPU the same field holds flags.
  const bool countsThreads = config.type == MNN_FORWARD_CPU || config.type == MNN_FORWARD_AUTO ||
                             config.type == MNN_FORWARD_CPU_EXTENSION;
  const int wanted = countsThreads ? config.numThread : ScheduleConfig().numThread;
  return linnet::Runtime::create({.threads = std::max(std::min(wanted, most), 1),
                                  .power = modeFor<linnet::PowerMode>(backendOf(config).power),
                                  .cpus = hints.cpus,
                                  .decreaseRate = hints.decreaseRate});
}

linnet::Result<Schedule> scheduleFor(const linnet::Interpreter& model,
                                     const std::vector<ScheduleConfig>& configs,
                                     const SessionHints& hints) {
  Schedule schedule;
  const BackendConfig backend = backendOf(configs.front());
  schedule.options.precision = precisionFor(backend.precision);
  schedule.options.memory =
      hints.growsWeights ? modeFor<linnet::MemoryMode>(backend.memory) : linnet::MemoryMode::kLow;
  const auto show = [&](const std::string& name) {
    if (std::count(schedule.outputs.begin(), schedule.outputs.end(), name) == 0) {
      schedule.outputs.push_back(name);
      if (!hasTensor(model.outputs(), name)) {
        schedule.options.extraOutputs.push_back(name);
      }
    }
  };
  for (const ScheduleConfig& config : configs) {
    for (const std::string& name : config.path.inputs) {
      if (!hasTensor(model.inputs(), name)) {
        return linnet::Error(linnet::ErrorCode::kUnsupported,
                             "a path cannot begin inside the model, at '" + name + "'");
      }
    }
    std::for_each(config.saveTensors.begin(), config.saveTensors.end(), show);
    std::for_each(config.path.outputs.begin(), config.path.outputs.end(), show);
    if (config.path.outputs.empty()) {
      for (const linnet::TensorInfo& output : model.outputs()) {
        show(output.name);
      }
    }
  }
  return schedule;
}

}  // namespace MNN
