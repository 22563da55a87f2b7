#include "backend/cpu/ops/attention/key_parts.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// Enough for a few threads to finish together. Each part's results cross between cores once.
constexpr int64_t kWantedItems = 12;
constexpr int64_t kLeastPartKeys = 128;

/// More queries than this have enough blocks, and their parts would take much memory.
constexpr int64_t kMostPartedQueries = 8;

/// In floats. Rows are whole cache lines, so that no two threads write the same one.
constexpr int64_t kRowAlignment = kAlignment / sizeof(float);

int64_t rowOffset(const QueryBlock& queries, const Dims& strides, int64_t row) {
  return queries.offset(strides, row / queries.count) + row % queries.count * strides[2];
}

}  // namespace

KeyParts::KeyParts(Context& context, const Dims& shape, int64_t valueSize, int64_t blocks)
    : size_(valueSize) {
  if (context.hasOutput(1) || blocks == 0 || shape[2] > kMostPartedQueries) {
    return;
  }
  most_ = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceilDivide(kWantedItems, blocks)));
  if (const int64_t parts = count(shape[3]); parts > 1) {
    // A row ends in its maximum and its sum.
    const Dims results{shape[0], shape[1], shape[2], roundUp(valueSize + 2, kRowAlignment)};
    strides_ = denseStrides(results);
    partFloats_ = elementCount(results);
    results_ = context.scratch<float>(checkedMultiply(parts, partFloats_));
  }
}

int64_t KeyParts::count(int64_t keys) const {
  return static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(keys / kLeastPartKeys, 1, most_)));
}

KeyRange KeyParts::keysOf(KeyRange whole, int64_t part, int64_t parts) {
  const int64_t keys = whole.end - whole.begin;
  return {whole.begin + keys * part / parts, whole.begin + keys * (part + 1) / parts};
}

float* KeyParts::outputs(const RunContext& run, int64_t part) const {
  return run.scratch(results_) + part * partFloats_;
}

void KeyParts::keepSoftmax(const RunContext& run, const QueryBlock& queries, int64_t part,
                           const kernels::RunningSoftmax& softmax) const {
  for (int64_t row = 0; row < queries.heads * queries.count; ++row) {
    float* result = outputs(run, part) + rowOffset(queries, strides_, row);
    result[size_] = softmax.maxima[row];
    result[size_ + 1] = softmax.sums[row];
  }
}

void KeyParts::join(const RunContext& run, const QueryBlock& queries, int64_t parts,
                    const Dims& outputStrides, float* sums) const {
  const int64_t size = size_;
  for (int64_t row = 0; row < queries.heads * queries.count; ++row) {
    const float* first = outputs(run, 0) + rowOffset(queries, strides_, row);
    float maximum = first[size];
    for (int64_t part = 1; part < parts; ++part) {
      maximum = std::max(maximum, first[part * partFloats_ + size]);
    }
    float* output = run.output<float>(0) + rowOffset(queries, outputStrides, row);
    std::fill_n(output, size, 0.0F);
    float sum = 0;
    for (int64_t part = 0; part < parts; ++part) {
      const float* result = first + part * partFloats_;
      const float factor = std::exp(result[size] - maximum);
      sum += factor * result[size + 1];
      for (int64_t element = 0; element < size; ++element) {
        output[element] += factor * result[element];
      }
    }
    const float reciprocal = 1 / sum;
    for (int64_t element = 0; element < size; ++element) {
      output[element] *= reciprocal;
    }
    sums[row] = sum;
  }
}

}  // namespace linnet::cpu
