#include "threading/shared_loop.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace linnet {
namespace {

/// A claim takes this part of what is left of a share. So calls are few, the last ones are short,
/// and a worker several times as slow as the rest still finishes its first claim in time.
constexpr int kClaimDivisor = 3;

}  // namespace

void SharedLoop::post(const Division& division, LoopBody body) {
  const auto words = std::bit_cast<PostingWords>(Posting{division, body});
  postedTiles_ += division.tiles;
  loop_.store(0, std::memory_order_relaxed);
  for (size_t index = 0; index < words.size(); ++index) {
    posting_[index].store(words[index], std::memory_order_release);
  }
  loop_.store(++postedLoops_, std::memory_order_release);
}

void SharedLoop::work(const Division& division, LoopBody body) {
  const Posting posting{division, body};
  for (;;) {
    const Tiles tiles = claim(division, postedLoops_, 0);
    if (tiles.first == tiles.end) {
      break;
    }
    execute(posting, tiles, 0);
  }
}

bool SharedLoop::finished() const {
  uint64_t tiles = 0;
  for (const Share& share : shares_) {
    tiles += share.finishedTiles.load(std::memory_order_acquire);
  }
  return tiles == postedTiles_;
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
  const std::optional<Posting> posting = readPosting(loop);
  if (posting && worker < posting->division.workers) {
    const Tiles tiles = claim(posting->division, loop, worker);
    if (tiles.first != tiles.end) {
      execute(*posting, tiles, worker);
      return true;
    }
  }
  exhaustedLoop = loop;
  return false;
}

std::optional<SharedLoop::Posting> SharedLoop::readPosting(uint64_t loop) const {
  PostingWords words;
  for (size_t index = 0; index < words.size(); ++index) {
    words[index] = posting_[index].load(std::memory_order_acquire);
  }
  if (loop_.load(std::memory_order_relaxed) != loop) {
    return std::nullopt;
  }
  return std::bit_cast<Posting>(words);
}

SharedLoop::Tiles SharedLoop::claim(const Division& division, uint64_t loop, int worker) {
  Tiles tiles = claimFrom(division, loop, worker, true);
  // The share before this worker's comes first: its back is next to data that this core has.
  for (int step = 1; step < division.workers && tiles.first == tiles.end; ++step) {
    const int owner = worker - step + (step > worker ? division.workers : 0);
    tiles = claimFrom(division, loop, owner, false);
  }
  return tiles;
}

SharedLoop::Tiles SharedLoop::claimFrom(const Division& division, uint64_t loop, int owner,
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
  const auto tileOf = [&](int64_t unit) {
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
      return {tileOf(first), tileOf(first + taken)};
    }
  }
  return {};
}

void SharedLoop::execute(const Posting& posting, Tiles tiles, int worker) {
  Share& own = shares_[worker];
  own.busy.store(true, std::memory_order_relaxed);
  try {
    posting.division.run(posting.body, tiles.first, tiles.end, worker, [this] {
      return !failed_.load(std::memory_order_relaxed) &&
             !cancelled_->load(std::memory_order_relaxed);
    });
  } catch (...) {
    if (!failed_.exchange(true, std::memory_order_relaxed)) {
      failure_ = std::current_exception();
    }
  }
  own.busy.store(false, std::memory_order_relaxed);
  own.finishedTiles.store(
      own.finishedTiles.load(std::memory_order_relaxed) + (tiles.end - tiles.first),
      std::memory_order_release);
}

}  // namespace linnet
