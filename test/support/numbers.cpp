#include "support/numbers.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace linnet::test {

std::vector<float> randomFloats(int64_t count, uint32_t seed, float low, float high) {
  std::mt19937 generator(seed);
  std::vector<float> values(count);
  for (float& value : values) {
    value = low + (high - low) * static_cast<float>(generator() >> 8) * 0x1p-24F;
  }
  return values;
}

testing::AssertionResult allClose(std::span<const float> actual, std::span<const float> expected,
                                  double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values; expected " << expected.size();
  }
  for (size_t index = 0; index < actual.size(); ++index) {
    const double found = actual[index];
    const double wanted = expected[index];
    const bool close = std::isfinite(wanted)
                           ? std::abs(found - wanted) <= tolerance * std::max(1.0, std::abs(wanted))
                           : found == wanted || (std::isnan(found) && std::isnan(wanted));
    if (!close) {
      return testing::AssertionFailure()
             << "value " << index << " is " << found << "; expected " << wanted;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace linnet::test
