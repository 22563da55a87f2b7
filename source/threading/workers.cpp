#include "threading/workers.h"

#include "base/aligned_bytes.h"
#include "threading/work_division.h"

namespace linnet {

void copyInParallel(const std::byte* source, int64_t bytes, std::byte* target, Workers& workers) {
  workers.parallelFor({.count = bytes, .grain = kAlignment, .bytesPerItem = 2},
                      [&](int64_t begin, int64_t end, int /*worker*/) {
                        std::copy(source + begin, source + end, target + begin);
                      });
}

void SerialWorkers::parallelFor(const Loop& loop, LoopBody body) {
  if (loop.count > 0) {
    const Division division = WorkDivider::keepWhole(loop);
    division.run(body, 0, division.grains, 0, [this] {
      checkCancelled();
      return true;
    });
  }
}

void SerialWorkers::checkCancelled() const {
  if (run_ != nullptr) {
    run_->checkCancelled();
  }
}

}  // namespace linnet
