#include "system/files.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <span>
#include <string>

#include "support/temporary_folder.h"

namespace linnet {
namespace {

class AtomicFileTest : public testing::Test {
 protected:
  std::string contents() const {
    const InputFile file(path);
    std::string text(file.size(), '\0');
    file.read(0, std::as_writable_bytes(std::span(text)));
    return text;
  }

  test::TemporaryFolder folder;
  std::string path = folder.write("file", "old");
};

TEST_F(AtomicFileTest, AClosedFileReplacesTheOldOneOnlyWhenCommitted) {
  AtomicFile file(path, ReadAccess());
  file.append("new");
  file.close();
  EXPECT_EQ(contents(), "old");
  file.commit();
  EXPECT_EQ(contents(), "new");
  EXPECT_EQ(folder.entries().size(), 1);
}

TEST_F(AtomicFileTest, AClosedFileThatIsAbandonedLeavesNothing) {
  {
    AtomicFile file(path, ReadAccess());
    file.append("new");
    file.close();
  }
  EXPECT_EQ(contents(), "old");
  EXPECT_EQ(folder.entries().size(), 1);
}

TEST_F(AtomicFileTest, AClosedFileKeepsThePermissionsOfTheOldOne) {
  using std::filesystem::perms;
  const perms wanted = perms::owner_read | perms::owner_write | perms::group_read;
  std::filesystem::permissions(path, wanted);
  AtomicFile file(path, ReadAccess());
  file.close();
  file.commit();
  EXPECT_EQ(std::filesystem::status(path).permissions(), wanted);
}

}  // namespace
}  // namespace linnet
