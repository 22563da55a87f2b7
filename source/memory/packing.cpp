#include "memory/packing.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "base/arithmetic.h"

namespace linnet {
namespace {

/// Pieces differ in size a thousandfold, so they are gathered into jobs of about this much.
constexpr int64_t kPackJobBytes = int64_t{256} << 10;

/// Dropping pages interrupts the other workers, so smaller sources wait until the end, as long as
/// they are not too much together.
constexpr size_t kDropAtOnceBytes = size_t{256} << 10;
constexpr size_t kMostWaitingBytes = size_t{1} << 20;

/// A request of this size would add to the peak memory, if it were resident whole beside its
/// source.
constexpr int64_t kLargeRequestBytes = int64_t{4} << 20;

/// From this size on, packing gives up a little speed to keep the peak near the packed size.
constexpr double kLargeModelBytes = 60 << 20;

/// A worker holds a source beside its packed copy, so a large model gets no more workers than it
/// has stretches of this size.
constexpr double kLeastBytesPerWorker = 16 << 20;

/// Packing also faults in the pages on both sides, which costs several times the copy.
constexpr double kPackCostPerByte = 8;

struct PackJob {
  size_t request = 0;
  int64_t firstPiece = 0;
  int64_t endPiece = 0;
  BlobPtr part{};  ///< If set, it stands for the first source.
};

/// Keeps a source readable from the first job that reads it to the last.
class SourceUse {
 public:
  void expectJob() { ++jobsLeft_; }

  void beginJob(const Blob& source) {
    const std::lock_guard lock(mutex_);
    if (!lease_) {
      lease_ = source.lease();
    }
  }

  void endJob(const Blob& source, std::atomic<size_t>& waitingBytes) {
    if (--jobsLeft_ == 0) {
      lease_.reset();
      if (source.size() >= kDropAtOnceBytes ||
          (waitingBytes += source.size()) > kMostWaitingBytes) {
        source.dropPages();
      }
    }
  }

 private:
  std::atomic<int64_t> jobsLeft_ = 0;
  std::mutex mutex_;
  BlobPtr lease_;
};

/// Has each job hold only its own part of the request's first source.
void divideSource(const PackRequest& request, std::span<PackJob> jobs) {
  const Blob& source = *request.sources[0];
  for (PackJob& job : jobs) {
    const int64_t begin = job.firstPiece * request.sourceBytesPerPiece;
    const int64_t end = std::min(job.endPiece * request.sourceBytesPerPiece, std::ssize(source));
    job.part = source.slice(begin, end - begin);
  }
  source.dropPages();
}

/// Each worker makes a huge page of its target resident before it has freed as much of its sources.
/// To leave room for that, the sources of the last jobs go now, and are read again after all
/// the others. That costs a large model little time. Returns how many jobs come before them.
size_t dropLastSources(PackRequests requests, std::span<const PackJob> jobs, int workers) {
  constexpr double kBytesPerWorker = 3 << 20;
  double wanted = kBytesPerWorker * workers;
  auto job = jobs.rbegin();
  for (; job != jobs.rend() && wanted > 0; ++job) {
    const std::vector<BlobPtr>& sources = requests[job->request]->sources;
    if (job->part || (job->firstPiece == 0 && !sources.empty())) {
      const Blob& source = job->part ? *job->part : *sources[0];
      source.dropPages();
      wanted -= static_cast<double>(source.size());
    }
  }
  return jobs.rend() - job;
}

}  // namespace

void packInParallel(PackRequests requests, std::span<std::byte* const> targets, Workers& workers) {
  std::vector<PackJob> jobs;
  std::map<const Blob*, SourceUse> uses;
  std::map<const Blob*, int> readers;
  for (const PackRequest* request : requests) {
    for (const BlobPtr& source : request->sources) {
      ++readers[source.get()];
    }
  }
  const auto wholeSourcesOf = [&](const PackJob& job) {
    return std::span(requests[job.request]->sources).subspan(job.part ? 1 : 0);
  };
  double bytes = 0;
  for (size_t index = 0; index < requests.size(); ++index) {
    const PackRequest& request = *requests[index];
    const int64_t step = ceilDivide(request.pieces, request.bytes / kPackJobBytes + 1);
    const size_t firstJob = jobs.size();
    for (int64_t first = 0; first < request.pieces; first += step) {
      jobs.push_back({index, first, std::min(first + step, request.pieces)});
    }
    if (request.bytes >= kLargeRequestBytes && request.sourceBytesPerPiece > 0 &&
        readers[request.sources[0].get()] == 1) {
      divideSource(request, std::span(jobs).subspan(firstJob));
    }
    bytes += static_cast<double>(request.bytes);
  }
  for (const PackJob& job : jobs) {
    for (const BlobPtr& source : wholeSourcesOf(job)) {
      uses[source.get()].expectJob();
    }
  }
  // A source is resident until it is packed, so the largest should not come when memory is fullest.
  // The others keep the order of their targets, where one write makes a whole huge page resident.
  std::ranges::stable_sort(jobs, std::greater(), [&](const PackJob& job) {
    const int64_t size = requests[job.request]->bytes;
    return size >= kLargeRequestBytes && !job.part ? size : 0;
  });
  int packers = workers.count();
  size_t early = jobs.size();
  if (bytes >= kLargeModelBytes) {
    packers = static_cast<int>(std::min<double>(packers, bytes / kLeastBytesPerWorker));
    early = dropLastSources(requests, jobs, packers);
  }
  std::atomic<size_t> waitingBytes = 0;
  const auto packJob = [&](PackJob& job) {
    const PackRequest& request = *requests[job.request];
    for (const BlobPtr& source : wholeSourcesOf(job)) {
      uses.at(source.get()).beginJob(*source);
    }
    const BlobPtr lease = job.part ? job.part->lease() : nullptr;
    for (int64_t piece = job.firstPiece; piece < job.endPiece; ++piece) {
      request.fill(targets[job.request], piece);
    }
    for (const BlobPtr& source : wholeSourcesOf(job)) {
      uses.at(source.get()).endJob(*source, waitingBytes);
    }
    if (const BlobPtr part = std::move(job.part)) {
      part->dropPages();
    }
  };
  const double jobBytes = kPackCostPerByte * bytes / static_cast<double>(jobs.size() + 1);
  for (const std::span<PackJob> turn :
       {std::span(jobs).first(early), std::span(jobs).subspan(early)}) {
    workers.parallelFor(
        {.count = std::ssize(turn), .bytesPerItem = jobBytes, .mostWorkers = packers},
        [&](int64_t begin, int64_t end, int) {
          std::ranges::for_each(turn.subspan(begin, end - begin), packJob);
        });
  }
  // The large ones again too: a fault maps the pages around it, whichever source they belong to.
  dropSources(requests);
}

std::vector<std::byte*> targetsWithin(std::byte* start, std::span<const int64_t> offsets) {
  std::vector<std::byte*> targets;
  for (const int64_t offset : offsets.first(offsets.size() - 1)) {
    targets.push_back(start + offset);
  }
  return targets;
}

void dropSources(PackRequests requests) {
  for (const PackRequest* request : requests) {
    for (const BlobPtr& source : request->sources) {
      source->dropPages();
    }
  }
}

}  // namespace linnet
