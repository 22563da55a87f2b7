#include "backend/cpu/cpu_runtime.h"

#include <linnet/version.h>

#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "memory/weight_store.h"
#include "system/cpu_features.h"
#include "system/files.h"
#include "threading/thread_plan.h"

namespace linnet::cpu {
namespace {

std::string prepareFolder(const std::string& folder) {
  return folder.empty() ? folder : makePrivateFolder(folder);
}

WeightStore::Options weightStoreOptions(const RuntimeOptions& options, Tier tier) {
  if (options.cacheWeights && options.weightFolder.empty()) {
    fail(ErrorCode::kBadOption, "cacheWeights needs a weightFolder");
  }
  if (options.weightFileBytes == 0) {
    fail(ErrorCode::kBadOption, "weightFileBytes must not be 0");
  }
  return {.folder = prepareFolder(options.weightFolder),
          .cached = options.cacheWeights,
          .fileBytes = static_cast<int64_t>(std::min<uint64_t>(options.weightFileBytes, INT64_MAX)),
          .build = concat("linnet ", version(), " ", tier.name(), " ", tier.bits()),
          .mapsCache = options.mapWeightCache};
}

}  // namespace

CpuRuntime::CpuRuntime(const RuntimeOptions& options, Topology topology)
    : tier_(chosenTier()),
      topology_(std::move(topology)),
      pool_(std::make_shared<ThreadPool>(planThreads(options, topology_, tier_))),
      weights_(std::make_shared<WeightStore>(weightStoreOptions(options, tier_))),
      activationFolder_(prepareFolder(options.activationFolder)),
      activations_(std::make_shared<MemoryMeter>(0)) {}

const kernels::Kernels& CpuRuntime::kernels() const {
  return kernels::kernelsFor(tier_);
}

Settings CpuRuntime::settings(MemoryMode memory, Precision precision, bool rearrangesSums) const {
  Settings settings{.kernels = &kernels::kernelsFor(tier_),
                    .memory = memory,
                    .products = kernels::productKernelsFor(tier_),
                    .rearrangesSums = rearrangesSums};
  if (precision == Precision::kFp16) {
    settings.constantFloats = kernels::WeightFormat::kFloat16;
  } else if (precision == Precision::kBf16) {
    settings.constantFloats = kernels::WeightFormat::kBFloat16;
  }
  if (topology_.level1CacheBytes > 0) {
    settings.level1CacheBytes = topology_.level1CacheBytes;
  }
  if (topology_.level2CacheBytes > 0) {
    settings.level2CacheBytes = topology_.level2CacheBytes;
  }
  return settings;
}

std::unique_ptr<PoolWorkers> CpuRuntime::makeWorkers() const {
  return std::make_unique<PoolWorkers>(pool_);
}

WeightSet CpuRuntime::makeWeightSet() const {
  return WeightSet(weights_);
}

std::shared_ptr<Arena> CpuRuntime::makeArena() const {
  return std::make_shared<Arena>(Buffer(activations_, activationFolder_));
}

Buffer CpuRuntime::makeBuffer() const {
  return Buffer(activations_);
}

int CpuRuntime::threads() const {
  return pool_->threads();
}

MemoryUse CpuRuntime::memoryUse() const {
  return {.weights = static_cast<size_t>(weights_->heap().usedBytes()),
          .mapped = static_cast<size_t>(weights_->mappedBytes()),
          .activations = static_cast<size_t>(activations_->load()),
          .reclaimable = static_cast<size_t>(weights_->heap().reclaimableBytes())};
}

void CpuRuntime::releaseMemory() {
  weights_->heap().releaseUnused();
}

void CpuRuntime::reset(const RuntimeOptions& options) {
  if (RunScope::isOpen()) {
    fail(ErrorCode::kBadOption, "a runtime cannot be reset from within a run");
  }
  pool_->reset(planThreads(options, topology_, tier_));
}

}  // namespace linnet::cpu
