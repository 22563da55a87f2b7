#pragma once

#include <linnet/session_options.h>

#include <cstdint>
#include <vector>

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/product.h"
#include "core/execution.h"
#include "memory/packed_weights.h"

namespace linnet::cpu {

/// What an operator may base its choices on, besides its shapes.
struct Settings {
  const kernels::Kernels* kernels = nullptr;
  MemoryMode memory = MemoryMode::kNormal;
  int64_t level1CacheBytes = int64_t{32} << 10;
  int64_t level2CacheBytes = int64_t{512} << 10;  ///< One core's share.

  /// The kernels that the tier allows, best first.
  std::vector<const kernels::ProductKernel*> products{};

  /// What constant float32 weights are packed as.
  kernels::WeightFormat constantFloats = kernels::WeightFormat::kFloat32;

  /// Whether a product may be computed by an identity, such as Winograd's, that rounds differently.
  bool rearrangesSums = true;
};

/// What the CPU backend lends to operators while they plan.
class Services {
 public:
  virtual const Settings& settings() const = 0;
  virtual Workers& workers() = 0;
  virtual PackedWeightsPtr pack(PackRequest request) = 0;

  /// A seed for a random operator: a function of the session's seed and of how many were asked for.
  virtual uint64_t nextSeed() = 0;

 protected:
  ~Services() = default;
};

/// The resize context of a CPU operator.
class Context : public ResizeContext {
 public:
  Context(const ResizeContext& context, Services& services)
      : ResizeContext(context), services_(services) {}

  const Settings& settings() const { return services_.settings(); }

  /// The tables are static, so a Task may keep references into them.
  const kernels::Kernels& kernels() const { return *settings().kernels; }

  /// For planning that may take long.
  CancelPoll cancelPoll() const { return CancelPoll(services_.workers()); }

  PackedWeightsPtr pack(PackRequest request) { return services_.pack(std::move(request)); }

 private:
  Services& services_;
};

/// A parallel loop whose items may each be long. Calls `body(item, worker, poll)` for each, with a
/// CancelPoll on which to count its steps.
template <typename Body>
void forEachItem(const RunContext& run, const Loop& loop, const Body& body) {
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    CancelPoll poll(run.workers());
    for (int64_t item = begin; item < end; ++item) {
      body(item, worker, poll);
    }
  });
}

}  // namespace linnet::cpu
