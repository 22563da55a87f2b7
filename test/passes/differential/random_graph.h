#pragma once

#include <cstdint>
#include <vector>

#include "support/test_model.h"

namespace linnet::test {

/// Builds a small float32 graph of fixed shapes, rich in what the passes rewrite, and returns
/// inputs for it. A seed gives the same graph everywhere.
std::vector<Constant> buildRandomGraph(TestModel& model, uint32_t seed);

}  // namespace linnet::test
