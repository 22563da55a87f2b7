/// Seeded test data, and comparison within a tolerance.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <vector>

namespace linnet::test {

/// Uniform in [low, high). The same seed gives the same values everywhere.
std::vector<float> randomFloats(int64_t count, uint32_t seed, float low = -1, float high = 1);

/// Whether each |actual - expected| is at most tolerance * max(1, |expected|). A NaN or an infinity
/// matches only its like.
testing::AssertionResult allClose(std::span<const float> actual, std::span<const float> expected,
                                  double tolerance = 1e-5);

}  // namespace linnet::test
