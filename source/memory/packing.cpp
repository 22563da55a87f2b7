#include "memory/packing.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <vector>

#include "base/arithmetic.h"

namespace linnet {
namespace {

/// Pieces differ in size a thousandfold, so they are gathered into jobs of about this much.
constexpr int64_t kPackJobBytes = int64_t{256} << 10;

/// Dropping pages interrupts the other workers, so smaller sources wait until the end.
constexpr size_t kDropAtOnceBytes = size_t{256} << 10;

/// Packing also faults in the pages on both sides, which costs several times the copy.
constexpr double kPackCostPerByte = 8;

struct PackJob {
  size_t request = 0;
  int64_t firstPiece = 0;
  int64_t endPiece = 0;
};

void dropSources(const PackRequest& request, size_t leastBytes) {
  for (const BlobPtr& source : request.sources) {
    if (source->bytes().size() >= leastBytes) {
      source->dropPages();
    }
  }
}

}  // namespace

void packInParallel(PackRequests requests, std::span<std::byte* const> targets, Workers& workers) {
  std::vector<PackJob> jobs;
  std::vector<std::atomic<int64_t>> jobsLeft(requests.size());
  double bytes = 0;
  for (size_t index = 0; index < requests.size(); ++index) {
    const PackRequest& request = *requests[index];
    const int64_t step = ceilDivide(request.pieces, request.bytes / kPackJobBytes + 1);
    for (int64_t first = 0; first < request.pieces; first += step) {
      jobs.push_back({index, first, std::min(first + step, request.pieces)});
      ++jobsLeft[index];
    }
    bytes += static_cast<double>(request.bytes);
  }
  // A source is resident until it is packed, so the largest should not come when memory is fullest.
  std::ranges::stable_sort(jobs, std::greater(),
                           [&](const PackJob& job) { return requests[job.request]->bytes; });
  const Loop loop{.count = std::ssize(jobs),
                  .bytesPerItem = kPackCostPerByte * bytes / static_cast<double>(jobs.size() + 1)};
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (const PackJob& job : std::span(jobs).subspan(begin, end - begin)) {
      const PackRequest& request = *requests[job.request];
      for (int64_t piece = job.firstPiece; piece < job.endPiece; ++piece) {
        request.fill(targets[job.request], piece);
      }
      if (--jobsLeft[job.request] == 0) {
        dropSources(request, kDropAtOnceBytes);
      }
    }
  });
  // The large ones again too: a fault maps the pages around it, whichever source they belong to.
  for (const PackRequest* request : requests) {
    dropSources(*request, 0);
  }
}

}  // namespace linnet
