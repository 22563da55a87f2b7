#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "counted_packer.h"
#include "memory/weight_set.h"
#include "memory/weight_store.h"
#include "support/child_process.h"
#include "support/fails_with.h"
#include "support/made_up_machine.h"
#include "support/temporary_folder.h"
#include "system/files.h"
#include "threading/thread_pool.h"

namespace linnet {
namespace {

namespace fs = std::filesystem;

class WeightCacheTest : public testing::Test {
 protected:
  /// Does what a new process would, and checks the weights. Returns how many sources it packed.
  int start(const std::vector<BlobPtr>& sources, int threads = 1) {
    test::CountedPacker packer;
    packer.beforePiece = beforePiece;
    PoolWorkers workers(test::poolOf(threads));
    const RunScope scope(workers);
    WeightSet set(std::make_shared<WeightStore>(options));
    std::vector<PackedWeightsPtr> weights;
    weights.reserve(sources.size());
    for (const BlobPtr& source : sources) {
      weights.push_back(set.request(packer.request(source, recipe)));
    }
    set.fill(workers);
    for (size_t index = 0; index < sources.size(); ++index) {
      EXPECT_TRUE(test::CountedPacker::isPackingOf(*weights[index], sources[index]));
    }
    return packer.pieces / test::CountedPacker::kPieces;
  }

  /// Each call gives the same bytes at new addresses.
  static std::vector<BlobPtr> model(uint32_t seed = 0) {
    return {test::randomBlob(1000, seed), test::randomBlob(70'000, seed + 1),
            test::randomBlob(64, seed + 2)};
  }

  static void flipByte(const std::string& path, std::streamoff position) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(position).get();
    file.seekp(position).put(static_cast<char>(byte ^ 1));
  }

  test::TemporaryFolder folder;
  WeightStore::Options options{.folder = folder.path(), .cached = true, .build = "1.0 avx2"};
  std::string recipe = "swapped";
  std::function<void()> beforePiece = [] {};
};

TEST_F(WeightCacheTest, TheNextStartPacksNothingAtAnyThreadCount) {
  const std::vector<BlobPtr> large = {test::randomBlob(2'500'000, 1)};
  EXPECT_EQ(start(large, 3), 1);
  EXPECT_EQ(start(large, 1), 0);
  flipByte(folder.entries().at(0), 2'400'000);
  EXPECT_EQ(start(large, 2), 1);
}

TEST_F(WeightCacheTest, ClosesAFileAtTheChosenSize) {
  options.fileBytes = 4096;
  EXPECT_EQ(start(model()), 3);
  ASSERT_EQ(folder.entries().size(), 3);
  fs::remove(folder.entries()[1]);
  EXPECT_EQ(start(model()), 1);
}

TEST_F(WeightCacheTest, TellsModelsTiersAndRecipesApart) {
  EXPECT_EQ(start(model(0)), 3);
  EXPECT_EQ(start(model(10)), 3);
  EXPECT_EQ(start(model(0)) + start(model(10)), 0);
  options.build = "1.0 sse4";
  EXPECT_EQ(start(model(0)), 3);
  recipe = "another";
  EXPECT_EQ(start(model(0)), 3);
}

TEST_F(WeightCacheTest, SeesWeightsSwappedUnderTheSamePathSizeAndTime) {
  const test::TemporaryFolder models;
  const std::string path = models.write("model", std::string(50'000, 'w'));
  const auto time = fs::last_write_time(path);
  EXPECT_EQ(start({InputFile(path).map()}), 1);
  flipByte(path, 31'234);
  fs::last_write_time(path, time);
  EXPECT_EQ(start({InputFile(path).map()}), 1);
}

TEST_F(WeightCacheTest, RebuildsADamagedFile) {
  start(model());
  const std::string path = folder.entries().at(0);
  const auto size = static_cast<std::streamoff>(fs::file_size(path));
  for (const std::streamoff position : {std::streamoff{0}, size / 2, size - 1}) {
    flipByte(path, position);
    EXPECT_EQ(start(model()), 3);
    fs::resize_file(path, position);
    EXPECT_EQ(start(model()), 3);
  }
  EXPECT_EQ(start(model()), 0);
}

TEST_F(WeightCacheTest, WeightsInUseDoNotFollowTheirFile) {
  for (const int expectedPieces : {test::CountedPacker::kPieces, 0}) {
    const BlobPtr source = model().front();
    if (expectedPieces == 0) {
      start({source});
    }
    test::CountedPacker packer;
    SerialWorkers workers;
    WeightSet set(std::make_shared<WeightStore>(options));
    const PackedWeightsPtr weights = set.request(packer.request(source));
    set.fill(workers);
    EXPECT_EQ(packer.pieces, expectedPieces);
    for (const std::string& path : folder.entries()) {
      flipByte(path, 0);
      fs::resize_file(path, 1);
    }
    EXPECT_TRUE(test::CountedPacker::isPackingOf(*weights, source));
  }
}

TEST_F(WeightCacheTest, AMappedFileIsCheckedToo) {
  options.mapsCache = true;
  EXPECT_EQ(start(model()), 3);
  EXPECT_EQ(start(model()), 0);
  flipByte(folder.entries().at(0), 500);
  EXPECT_EQ(start(model()), 3);
}

TEST_F(WeightCacheTest, RefusesASoundFileUnderAnotherName) {
  start(model(0));
  start(model(10));
  const std::vector<std::string> files = folder.entries();
  fs::copy_file(files.at(0), files.at(1), fs::copy_options::overwrite_existing);
  EXPECT_EQ(start(model(0)) + start(model(10)), 3);
}

TEST_F(WeightCacheTest, AKilledWriterLeavesNoCacheFile) {
  const auto dieWhilePacking = [&] {
    beforePiece = [] { raise(SIGKILL); };
    start(model());
  };
  EXPECT_EQ(test::runInChild(dieWhilePacking), -SIGKILL);
  EXPECT_THAT(folder.entries(), testing::Each(testing::Not(testing::EndsWith(".weights"))));
  EXPECT_EQ(start(model()), 3);
}

TEST_F(WeightCacheTest, RacingWritersAgree) {
  std::vector<std::jthread> writers(4);
  std::atomic<size_t> arrived = 0;
  beforePiece = [&] {
    for (++arrived; arrived < writers.size();) {
      std::this_thread::yield();
    }
  };
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] { EXPECT_EQ(start(model()), 3); });
  }
  for (std::jthread& writer : writers) {
    writer.join();
  }
  EXPECT_EQ(folder.entries().size(), 1);
  EXPECT_EQ(start(model()), 0);
}

TEST_F(WeightCacheTest, ReportsThatThereIsNoRoom) {
  const auto startWithoutRoom = [&] {
    const rlimit limit = {50'000, 50'000};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    EXPECT_THAT([&] { start(model()); }, test::failsWith(ErrorCode::kIo, folder.path()));
  };
  EXPECT_EQ(test::runInChild(startWithoutRoom), 0);
  EXPECT_THAT(folder.entries(), testing::IsEmpty());
}

TEST_F(WeightCacheTest, AReadOnlyFolderServesWhatItHasAndReportsTheRest) {
  start(model(0));
  fs::permissions(folder.entries().at(0), fs::perms(0444));
  fs::permissions(folder.path(), fs::perms(0555));
  const auto startUnprivileged = [&] {
    constexpr uid_t kNobody = 65534;  // Root may write anywhere.
    ASSERT_TRUE(geteuid() != 0 || setuid(kNobody) == 0);
    EXPECT_EQ(start(model(0)), 0);
    EXPECT_THAT([&] { start(model(10)); }, test::failsWith(ErrorCode::kIo, "Permission denied"));
  };
  EXPECT_EQ(test::runInChild(startUnprivileged), 0);
  fs::permissions(folder.path(), fs::perms::owner_all);
}

}  // namespace
}  // namespace linnet
