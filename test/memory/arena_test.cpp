#include "memory/arena.h"

#include <gmock/gmock.h>

#include "base/aligned_bytes.h"
#include "support/child_process.h"
#include "support/fails_with.h"
#include "support/temporary_folder.h"

namespace linnet {
namespace {

TEST(ArenaTest, GrowsButShrinksOnlyOnRelease) {
  const auto meter = std::make_shared<MemoryMeter>(0);
  Arena arena{Buffer(meter)};
  for (const int64_t bytes : {0, 100, 200'000, 5'000'000}) {
    std::byte* const data = arena.reserve(bytes);
    ASSERT_TRUE(data != nullptr && reinterpret_cast<uintptr_t>(data) % kAlignment == 0);
    std::fill_n(data, bytes, std::byte{1});
    EXPECT_EQ(arena.reserve(bytes / 2), data);
    EXPECT_EQ(arena.bytes(), bytes);
    EXPECT_EQ(*meter, bytes);
  }
  arena.release();
  EXPECT_EQ(arena.bytes(), 0);
  EXPECT_EQ(*meter, 0);
}

TEST(ArenaTest, IsEmptyButUsableAfterFailingToGrow) {
  Arena arena;
  arena.reserve(100);
  EXPECT_THAT([&] { arena.reserve(INT64_MAX); }, test::failsWith(ErrorCode::kOutOfMemory));
  EXPECT_EQ(arena.bytes(), 0);
  EXPECT_NE(arena.reserve(100), nullptr);
}

TEST(ArenaTest, AFileHasNoNameAndIsNotSharedWithAChild) {
  const test::TemporaryFolder folder;
  Arena arena{Buffer(nullptr, folder.path())};
  *arena.reserve(10'000) = std::byte{7};
  EXPECT_THAT(folder.entries(), testing::IsEmpty());
  EXPECT_EQ(test::runInChild([&] { *arena.reserve(10'000) = std::byte{9}; }), 0);
  EXPECT_EQ(*arena.reserve(10'000), std::byte{7});
}

TEST(ArenaTest, NamesAFolderThatItCannotUse) {
  const test::TemporaryFolder folder;
  Buffer buffer(nullptr, folder.path() + "/gone");
  EXPECT_THAT([&] { buffer.reserve(100); }, test::failsWith(ErrorCode::kIo, "/gone"));
}

}  // namespace
}  // namespace linnet
