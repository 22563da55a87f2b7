#include "memory/file_image.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

#include "counted_packer.h"
#include "graph/constant.h"
#include "memory/weight_set.h"
#include "memory/weight_store.h"
#include "support/child_process.h"
#include "support/fails_with.h"
#include "support/temporary_folder.h"
#include "system/pages.h"

namespace linnet {
namespace {

class FileImageTest : public testing::Test {
 protected:
  static constexpr size_t kBytes = 1'000'000;

  void changeByte(std::streamoff position) const {
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(position).put('x');
  }

  static bool isIntact(const Blob& blob) {
    const BlobPtr lease = blob.lease();
    return std::string_view(reinterpret_cast<const char*>(lease->address()), blob.size()) ==
           std::string(blob.size(), 'w');
  }

  test::TemporaryFolder folder;
  std::string path = folder.write("model", std::string(kBytes, 'w'));
  std::shared_ptr<FileImage> image = std::make_shared<FileImage>(InputFile(path), true);
  BlobPtr weights = image->blob()->slice(3, kBytes - 3);
};

TEST_F(FileImageTest, RefusesAFileThatChangesWhileItIsFirstRead) {
  const auto time = std::filesystem::last_write_time(path);
  changeByte(kBytes / 2);
  std::filesystem::last_write_time(path, time);
  EXPECT_THAT([&] { image->finishLoading(); }, test::failsWith(ErrorCode::kIo, "changed"));
}

TEST_F(FileImageTest, RefusesAFileWhoseWriterIsAheadOfTheReader) {
  std::filesystem::last_write_time(path,
                                   std::filesystem::last_write_time(path) - std::chrono::hours(1));
  const InputFile file(path);
  changeByte(0);
  EXPECT_THAT([&] { file.readAll(); }, test::failsWith(ErrorCode::kIo, "changed"));
}

TEST_F(FileImageTest, AcceptsAFileThatIsReplacedWhileItIsFirstRead) {
  std::filesystem::rename(folder.write("next", "other"), path);
  image->finishLoading();
  weights->dropPages();
  EXPECT_TRUE(isIntact(*weights));
}

TEST_F(FileImageTest, KeepsWhatIsLeasedOrOverlappedAndChecksTheRest) {
  image->finishLoading();
  const BlobPtr overlap = weights->slice(100'000, 100'000);
  BlobPtr lease = weights->lease();
  weights->dropPages();
  changeByte(150'000);
  changeByte(kBytes - 1);
  EXPECT_TRUE(isIntact(*weights));
  lease.reset();
  EXPECT_TRUE(isIntact(*overlap));
  EXPECT_THAT([&] { weights->lease(); }, test::failsWith(ErrorCode::kIo, "changed"));

  const Constant list(kUInt8, {kBytes - 3}, weights);
  EXPECT_EQ(list.integer(500'000), 'w');
  EXPECT_THAT([&] { list.integer(kBytes - 4); }, test::failsWith(ErrorCode::kIo, "changed"));
}

TEST_F(FileImageTest, GivesBackThePagesOfWhatIsPacked) {
  if (test::isEmulated()) {
    GTEST_SKIP() << "an emulator keeps the pages";
  }
  image->finishLoading();
  test::CountedPacker packer;
  SerialWorkers workers;
  WeightSet set(std::make_shared<WeightStore>(WeightStore::Options{}));
  const PackedWeightsPtr packed = set.request(packer.request(weights));
  set.fill(workers);
  std::vector<unsigned char> resident(kBytes / pageBytes() + 1);
  ASSERT_EQ(mincore(const_cast<std::byte*>(weights->address() - 3), kBytes, resident.data()), 0);
  EXPECT_THAT(resident, testing::Each(0));
  EXPECT_TRUE(test::CountedPacker::isPackingOf(*packed, weights));
}

TEST_F(FileImageTest, ServesThreadsThatLeaseAndDropAtOnce) {
  image->finishLoading();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int turn = 0; turn < 20; ++turn) {
        EXPECT_TRUE(isIntact(*weights->slice(turn * 10'000, 100'000)));
        weights->dropPages();
        EXPECT_TRUE(isIntact(*weights));
      }
    });
  }
}

}  // namespace
}  // namespace linnet
