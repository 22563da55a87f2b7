#include "support/fuzz_seeds.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/text.h"

namespace linnet::test {

std::optional<std::string> nextSeedPath() {
  static std::atomic<int> count = 0;
  const char* folder = std::getenv("LINNET_SEED_FOLDER");
  return folder != nullptr ? std::optional(concat(folder, "/", getpid(), "-", ++count))
                           : std::nullopt;
}

}  // namespace linnet::test
