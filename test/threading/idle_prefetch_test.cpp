#include "threading/idle_prefetch.h"

#include <gtest/gtest.h>

#include <array>
#include <thread>

namespace linnet {
namespace {

TEST(IdlePrefetchTest, FetchesABoundedPartOfWhatFollowedALoopLastTime) {
  // A new thread has no history. The stream is far shorter than what is fetched.
  std::thread([] {
    const std::array<char, 2> loops{};
    noteStream(&loops[0], loops.data());
    EXPECT_FALSE(prefetchNextStream());
    noteStream(&loops[1], loops.data());
    EXPECT_FALSE(prefetchNextStream());
    noteStream(&loops[0], loops.data());
    int steps = 0;
    while (steps < 1000 && prefetchNextStream()) {
      noteStream(&loops[0], loops.data());
      ++steps;
    }
    EXPECT_GT(steps, 0);
    EXPECT_LT(steps, 1000);
  }).join();
}

}  // namespace
}  // namespace linnet
