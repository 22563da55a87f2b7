#include "threading/shared_loop.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace linnet {
namespace {

/// A claim takes a third of what is left of a share. So calls are few, the last ones are short,
/// and a worker several times as slow as the rest still finishes its first claim in time.
constexpr int kClaimDivisor = 3;

}  // namespace

void SharedLoop::post(const Division& division, LoopBody body) {
  const auto words = std::bit_cast<PostedWords>(PostedLoop{division, body});
  postedGrains_ += division.grains;
  loop_.store(0, std::memory_order_relaxed);
  for (size_t index = 0; index < words.size(); ++index) {
    posted_[index].store(words[index], std::memory_order_release);
  }
  loop_.store(++postedLoops_, std::memory_order_release);
}

void SharedLoop::work(const Division& division, LoopBody body) {
  const PostedLoop posted{division, body};
  for (;;) {
    const Grains grains = claim(division, postedLoops_, 0);
    if (grains.first == grains.end) {
      break;
    }
    execute(posted, grains, 0);
  }
}

bool SharedLoop::finished() const {
  uint64_t grains = 0;
  for (const Share& share : shares_) {
    grains += share.finishedGrains.load(std::memory_order_acquire);
  }
  return grains == postedGrains_;
}

void SharedLoop::rethrowFailure() {
  if (failed_.load(std::memory_order_relaxed)) {
    failed_.store(false, std::memory_order_relaxed);
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

bool SharedLoop::help(int worker) {
  const uint64_t loop = loop_.load(std::memory_order_acquire);
  uint64_t& exhaustedLoop = shares_[worker].exhaustedLoop;
  if (loop == exhaustedLoop || loop == 0) {
    return false;
  }
  const std::optional<PostedLoop> posted = readPosted(loop);
  if (posted && worker < posted->division.workers) {
    const Grains grains = claim(posted->division, loop, worker);
    if (grains.first != grains.end) {
      execute(*posted, grains, worker);
      return true;
    }
  }
  exhaustedLoop = loop;
  return false;
}

std::optional<SharedLoop::PostedLoop> SharedLoop::readPosted(uint64_t loop) const {
  PostedWords words;
  for (size_t index = 0; index < words.size(); ++index) {
    words[index] = posted_[index].load(std::memory_order_acquire);
  }
  if (loop_.load(std::memory_order_relaxed) != loop) {
    return std::nullopt;
  }
  return std::bit_cast<PostedLoop>(words);
}

SharedLoop::Grains SharedLoop::claim(const Division& division, uint64_t loop, int worker) {
  Grains grains = claimFrom(division, loop, worker, true);
  // The share before this worker's comes first: its back is next to data that this core has.
  for (int step = 1; step < division.workers && grains.first == grains.end; ++step) {
    const int owner = worker - step + (step > worker ? division.workers : 0);
    grains = claimFrom(division, loop, owner, false);
  }
  return grains;
}

SharedLoop::Grains SharedLoop::claimFrom(const Division& division, uint64_t loop, int owner,
                                         bool fromFront) {
  std::atomic<Unclaimed>& unclaimed = shares_[owner].unclaimed;
  Unclaimed seen = unclaimed.load(std::memory_order_relaxed);
  const auto isSpent = [&] {
    return seen.loop > loop || (seen.loop == loop && seen.front == seen.back);
  };
  if (isSpent()) {
    return {};
  }
  const int64_t start = divider_.shareStart(division, owner);
  const int64_t size = divider_.shareStart(division, owner + 1) - start;
  const int64_t units = std::min<int64_t>(size, division.unitsPerShare);
  const auto grainOf = [&](int64_t unit) {
    return start + unit * (size / units) + std::min(unit, size % units);
  };
  // A loop cannot end until its every share is spent, so a late worker never claims from one.
  while (units > 0 && !isSpent()) {
    const int64_t front = seen.loop == loop ? seen.front : 0;
    const int64_t back = seen.loop == loop ? seen.back : units;
    const int64_t taken = (back - front + kClaimDivisor - 1) / kClaimDivisor;
    const Unclaimed rest{loop, static_cast<uint8_t>(fromFront ? front + taken : front),
                         static_cast<uint8_t>(fromFront ? back : back - taken)};
    if (unclaimed.compare_exchange_weak(seen, rest, std::memory_order_relaxed)) {
      const int64_t first = fromFront ? front : back - taken;
      return {grainOf(first), grainOf(first + taken)};
    }
  }
  return {};
}

void SharedLoop::execute(const PostedLoop& posted, Grains grains, int worker) {
  Share& own = shares_[worker];
  own.busy.store(true, std::memory_order_relaxed);
  try {
    posted.division.run(posted.body, grains.first, grains.end, worker, [this] {
      return !failed_.load(std::memory_order_relaxed) &&
             !cancelled_->load(std::memory_order_relaxed);
    });
  } catch (...) {
    if (!failed_.exchange(true, std::memory_order_relaxed)) {
      failure_ = std::current_exception();
    }
  }
  own.busy.store(false, std::memory_order_relaxed);
  own.finishedGrains.store(
      own.finishedGrains.load(std::memory_order_relaxed) + (grains.end - grains.first),
      std::memory_order_release);
}

}  // namespace linnet
