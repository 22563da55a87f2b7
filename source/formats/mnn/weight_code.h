/// Decodes weights that are stored as indices, of 1 to 8 bits, into a table of int8 values.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "formats/mnn/weight_store.h"

namespace linnet::mnn {

/// `scales` are those that go with the code. A sparse code needs them to fill its gaps.
std::vector<int8_t> decodeWeights(const schema::CodedWeights& coded,
                                  std::span<const std::byte> code, std::span<const float> scales,
                                  WeightStore& store);

}  // namespace linnet::mnn
