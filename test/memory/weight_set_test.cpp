#include "memory/weight_set.h"

#include <gmock/gmock.h>

#include <array>
#include <future>
#include <thread>

#include "counted_packer.h"
#include "memory/weight_store.h"
#include "support/child_process.h"
#include "support/fails_with.h"
#include "support/made_up_machine.h"
#include "support/temporary_folder.h"
#include "system/files.h"
#include "system/linux/sysfs.h"
#include "threading/thread_pool.h"

namespace linnet {
namespace {

using test::CountedPacker;

class WeightSetTest : public testing::Test {
 protected:
  std::shared_ptr<WeightStore> store = std::make_shared<WeightStore>(WeightStore::Options{});
  WeightSet set{store};
  SerialWorkers serial;
  CountedPacker packer;
  BlobPtr source = test::randomBlob(1024, 1);
};

TEST_F(WeightSetTest, PacksEqualRequestsOnceAndOnlyOnFill) {
  const PackedWeightsPtr weights = set.request(packer.request(source));
  EXPECT_EQ(set.request(packer.request(source)), weights);
  const PackedWeightsPtr other = set.request(packer.request(source, "another recipe"));
  EXPECT_EQ(set.bytes(), 2048);
  EXPECT_EQ(set.bytesOf(std::array{other, other}), 1024);
  EXPECT_EQ(store->heap().usedBytes(), 0);
  set.fill(serial);
  EXPECT_TRUE(CountedPacker::isPackingOf(*weights, source));
  EXPECT_EQ(packer.pieces, 2 * CountedPacker::kPieces);
  EXPECT_EQ(set.request(packer.request(source)), weights);
  set.fill(serial);
  EXPECT_EQ(packer.pieces, 2 * CountedPacker::kPieces);
}

TEST_F(WeightSetTest, LetsGoOfWeightsWithTheirLastPointer) {
  source = test::randomBlob(320'000, 1);
  PackedWeightsPtr first = set.request(packer.request(source));
  PackedWeightsPtr second = set.request(packer.request(source));
  set.fill(serial);
  first.reset();
  EXPECT_EQ(set.bytes(), 320'000);
  second.reset();
  EXPECT_EQ(set.bytes(), 0);
  EXPECT_EQ(store->heap().usedBytes(), 0);
  EXPECT_GT(store->heap().reclaimableBytes(), 0);
  set.trim();
  EXPECT_EQ(store->heap().reclaimableBytes(), 0);
}

TEST_F(WeightSetTest, ForgetsAnAbandonedRequest) {
  set.request(packer.request(source));
  EXPECT_EQ(set.bytes(), 0);
  set.fill(serial);
  EXPECT_EQ(packer.pieces, 0);
}

TEST_F(WeightSetTest, TriesAgainAfterAFailure) {
  const PackedWeightsPtr weights = set.request(packer.request(source));
  packer.beforePiece = [] { fail(ErrorCode::kCancelled, "stop"); };
  EXPECT_THAT([&] { set.fill(serial); }, test::failsWith(ErrorCode::kCancelled));
  EXPECT_EQ(store->heap().usedBytes(), 0);
  packer.beforePiece = [] {};
  set.fill(serial);
  EXPECT_TRUE(CountedPacker::isPackingOf(*weights, source));
}

TEST_F(WeightSetTest, ConcurrentSessionsShareOneCopy) {
  std::vector<BlobPtr> sources;
  for (uint32_t seed = 0; seed < 6; ++seed) {
    sources.push_back(test::randomBlob(320'000, seed));
  }
  const auto pool = test::poolOf(3);
  std::vector<std::vector<PackedWeightsPtr>> held(8);
  std::vector<std::jthread> threads;
  for (size_t index = 0; index < held.size(); ++index) {
    threads.emplace_back([&, index] {
      PoolWorkers workers(pool);
      const RunScope scope(workers);
      const BlobPtr& one = sources[index % sources.size()];
      const BlobPtr& two = sources[(index + 1) % sources.size()];
      WeightSet own(store);
      const PackedWeightsPtr first = own.request(packer.request(one));
      const PackedWeightsPtr second = own.request(packer.request(two));
      own.fill(workers);
      held[index] = {first, second};
      EXPECT_TRUE(CountedPacker::isPackingOf(*first, one));
      EXPECT_TRUE(CountedPacker::isPackingOf(*second, two));
    });
  }
  threads.clear();
  EXPECT_EQ(packer.pieces, 6 * CountedPacker::kPieces);
  EXPECT_EQ(store->heap().usedBytes(), 6 * 320'000);
  held.clear();
  EXPECT_EQ(store->heap().usedBytes(), 0);
}

TEST_F(WeightSetTest, AChildDoesNotWaitForItsParentsPacking) {
  std::promise<void> begun;
  std::promise<void> forked;
  const PackedWeightsPtr weights = set.request(packer.request(source));
  WeightSet childSet(store);
  const PackedWeightsPtr childWeights = childSet.request(packer.request(source));
  packer.beforePiece = [&, parent = getpid()] {
    if (packer.pieces == 0 && getpid() == parent) {
      begun.set_value();
      forked.get_future().wait();
    }
  };
  const std::jthread packing([&] { set.fill(serial); });
  begun.get_future().wait();
  const auto fillInChild = [&] {
    childSet.fill(serial);
    EXPECT_TRUE(CountedPacker::isPackingOf(*weights, source));
  };
  EXPECT_EQ(test::runInChild(fillInChild), 0);
  forked.set_value();
}

TEST_F(WeightSetTest, DropsThePagesOfAMappedSource) {
  if (test::isEmulated()) {
    GTEST_SKIP() << "an emulator keeps the pages";
  }
  const test::TemporaryFolder folder;
  const std::string path = folder.write("model", std::string(1 << 20, 'w'));
  const PackedWeightsPtr weights = set.request(packer.request(InputFile(path).map()));
  set.fill(serial);
  const std::string maps = readSystemFile("/proc/self/smaps");
  const size_t field = maps.find("Rss:", maps.find(path));
  ASSERT_NE(field, std::string::npos);
  EXPECT_EQ(std::stoi(maps.substr(field + 4)), 0);
  EXPECT_EQ(weights->data<char>()[12345], 'w');
}

/// Counts the bytes that are held.
struct CountingPager final : Pager {
  Hold hold(std::span<const std::byte> part) override {
    held += part.size();
    return {new std::span(part), [this](const std::span<const std::byte>* bytes) {
              held -= bytes->size();
              delete bytes;
            }};
  }

  size_t held = 0;
};

TEST_F(WeightSetTest, GivesALargeSourceBackAsItIsPacked) {
  constexpr int64_t kPieceBytes = 1'000'000;
  constexpr int64_t kBytes = 8 * kPieceBytes + 100'000;
  const BlobPtr bytes = test::randomBlob(kBytes, 2);
  const auto pager = std::make_shared<CountingPager>();
  const BlobPtr paged = Blob(bytes->bytes(), pager).slice(0, kBytes);
  const auto fill = [&](std::byte* packed, int64_t piece) {
    const int64_t first = piece * kPieceBytes;
    EXPECT_EQ(pager->held, kBytes - first);
    std::copy_n(paged->address() + first, std::min(kPieceBytes, kBytes - first), packed + first);
  };
  const PackedWeightsPtr weights = set.request({.sources = {paged},
                                                .recipe = "copy",
                                                .bytes = kBytes,
                                                .pieces = 9,
                                                .fill = fill,
                                                .sourceBytesPerPiece = kPieceBytes});
  set.fill(serial);
  EXPECT_EQ(pager->held, 0);
  EXPECT_TRUE(std::ranges::equal(std::span(weights->data<std::byte>(), kBytes), bytes->bytes()));
}

TEST_F(WeightSetTest, TemporaryFilesHaveNoNames) {
  const test::TemporaryFolder folder;
  store = std::make_shared<WeightStore>(WeightStore::Options{.folder = folder.path()});
  set = WeightSet(store);
  PackedWeightsPtr weights = set.request(packer.request(source));
  PackedWeightsPtr dropped = set.request(packer.request(test::randomBlob(320'000, 2)));
  set.fill(serial);
  dropped.reset();
  EXPECT_TRUE(CountedPacker::isPackingOf(*weights, source));
  EXPECT_THAT(folder.entries(), testing::IsEmpty());
  EXPECT_EQ(store->mappedBytes(), 1024);
  EXPECT_EQ(store->heap().usedBytes(), 0);
  weights.reset();
  EXPECT_EQ(store->mappedBytes(), 0);
}

}  // namespace
}  // namespace linnet
