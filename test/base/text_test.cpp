#include "base/text.h"

#include <gtest/gtest.h>

#include <string>

namespace linnet {
namespace {

TEST(Quote, EscapesWhatCouldControlATerminal) {
  EXPECT_EQ(quote("z\xC3\xA9ro"), "'z\xC3\xA9ro'");
  EXPECT_EQ(quote("a\x1B[2J\xFF"), R"('a\x1b[2J\xff')");
}

TEST(Quote, KeepsBothEndsOfAVeryLongName) {
  const std::string longest(200, 'a');
  EXPECT_EQ(quote(longest), "'" + longest + "'");

  const std::string quoted = quote("/home/" + std::string(1000, 'a') + "/input.npy");
  EXPECT_EQ(quoted,
            "'/home/" + std::string(94, 'a') + "..." + std::string(90, 'a') + "/input.npy'");
}

}  // namespace
}  // namespace linnet
