#include "backend/cpu/cpu_backend.h"

#include <random>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/half_gemm.h"

namespace linnet::cpu {
namespace {

class StatelessExecution final : public Execution {
 public:
  StatelessExecution(Task (*plan)(Context&), Services& services)
      : plan_(plan), services_(services) {}

  Task resize(ResizeContext& context) override {
    Context withServices(context, services_);
    return plan_(withServices);
  }

 private:
  Task (*plan_)(Context&);
  Services& services_;
};

}  // namespace

CpuBackend::CpuBackend(const CpuRuntime& runtime, BackendOptions options)
    : runtime_(runtime),
      options_(std::move(options)),
      settings_(runtime.settings(options_.memory, options_.precision, options_.rearrangesSums)),
      workers_(runtime.makeWorkers()),
      weights_(runtime.makeWeightSet()),
      arena_(options_.sharedArena ? options_.sharedArena : runtime.makeArena()) {}

std::unique_ptr<Execution> CpuBackend::createExecution(const Graph& graph, const Node& node) {
  const Creator* creator = builtinCreators().find(node.op);
  if (creator == nullptr) {
    requireSupported(options_.createCustom != nullptr, "the CPU does not run this operator");
    return options_.createCustom(graph, node);
  }
  Services& services = *this;
  if (creator->create != nullptr) {
    return creator->create(node, services);
  }
  return std::make_unique<StatelessExecution>(creator->plan, services);
}

int64_t CpuBackend::packedWeightBytes() const {
  return weights_.heldBytes() + weights_.pendingBytes();
}

Precision CpuBackend::precision() const {
  const bool native = settings_.halfGemm != nullptr && settings_.halfGemm->narrowRows != nullptr;
  return native ? options_.precision : Precision::kFp32;
}

PackedWeightsPtr CpuBackend::pack(PackRequest request) {
  return weights_.request(std::move(request));
}

uint64_t CpuBackend::nextSeed() {
  if (!options_.seed) {
    std::random_device device;
    options_.seed = std::uniform_int_distribution<uint64_t>()(device);
  }
  // Steps of 2^64 over the golden ratio, so that nearby session seeds share no operator's seed.
  return *options_.seed += 0x9E3779B97F4A7C15;
}

}  // namespace linnet::cpu
