#include "memory/static_allocator.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "base/aligned_bytes.h"
#include "support/fails_with.h"

namespace linnet {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;

/// Marks every chunk, and finds the mark intact when it frees it.
void allocateAndFreeAtRandom(StaticAllocator& allocator, uint32_t seed) {
  struct Held {
    std::shared_ptr<std::byte> memory;
    std::string contents;
  };
  std::mt19937 random(seed);
  std::vector<Held> held(30);
  for (int step = 0; step < 1000; ++step) {
    Held& slot = held[random() % held.size()];
    if (slot.memory) {
      ASSERT_EQ(std::memcmp(slot.memory.get(), slot.contents.data(), slot.contents.size()), 0);
      slot.memory.reset();
    } else {
      slot.contents.assign(random() % (size_t{1} << random() % 18), static_cast<char>(step));
      slot.memory =
          allocator.allocate(std::ssize(slot.contents), static_cast<int64_t>(random() % 300'000));
      ASSERT_EQ(reinterpret_cast<uintptr_t>(slot.memory.get()) % kAlignment, 0);
      std::memcpy(slot.memory.get(), slot.contents.data(), slot.contents.size());
    }
    if (random() % 50 == 0) {
      allocator.releaseUnused();
    }
  }
}

TEST(StaticAllocatorTest, ChunksNeverOverlapAcrossThreadsAndReleases) {
  const auto allocator = std::make_shared<StaticAllocator>();
  std::vector<std::jthread> threads;
  for (uint32_t seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] { allocateAndFreeAtRandom(*allocator, seed); });
  }
  threads.clear();
  EXPECT_EQ(allocator->usedBytes(), 0);
  allocator->releaseUnused();
  EXPECT_EQ(allocator->reclaimableBytes(), 0);
}

TEST(StaticAllocatorTest, SplitsAndMergesChunks) {
  const auto allocator = std::make_shared<StaticAllocator>();
  auto first = allocator->allocate(kMebibyte, 3 * kMebibyte);
  auto second = allocator->allocate(kMebibyte);
  auto third = allocator->allocate(kMebibyte);
  const auto fourth = allocator->allocate(kMebibyte);
  std::byte* const start = first.get();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(start) % (2 * kMebibyte), 0);
  EXPECT_EQ(fourth.get(), start + 3 * kMebibyte);
  first.reset();
  third.reset();
  second.reset();
  EXPECT_EQ(allocator->usedBytes(), kMebibyte);
  EXPECT_EQ(allocator->reclaimableBytes(), 3 * kMebibyte);
  EXPECT_EQ(allocator->allocate(3 * kMebibyte).get(), start);
  allocator->releaseUnused();
  EXPECT_EQ(allocator->reclaimableBytes(), 0);
  EXPECT_EQ(allocator->usedBytes(), kMebibyte);
}

TEST(StaticAllocatorTest, RefusesWhatCannotBeMappedAndCarriesOn) {
  auto allocator = std::make_shared<StaticAllocator>();
  EXPECT_THAT([&] { allocator->allocate(int64_t{1} << 58); },
              test::failsWith(ErrorCode::kOutOfMemory, "288230376151711744 bytes"));
  const auto chunk = allocator->allocate(1);
  EXPECT_EQ(allocator->usedBytes(), kAlignment);
  allocator.reset();
  *chunk = std::byte{1};
}

}  // namespace
}  // namespace linnet
