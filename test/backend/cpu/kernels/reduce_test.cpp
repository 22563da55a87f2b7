#include "backend/cpu/kernels/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

using kernels::Reduction;
using Line = std::vector<double>;

constexpr int64_t kLineLengths[] = {1, 2, 7, 8, 9, 16, 31, 64, 67, 200};
constexpr int64_t kLineCounts[] = {1, 5, 16, 67};

/// `count` lines of `length` values, stored as rows or as columns.
struct Lines {
  int64_t place(int64_t line, int64_t position) const {
    return asColumns ? position * count + line : line * length + position;
  }

  Line line(const std::vector<float>& values, int64_t index) const {
    Line result(length);
    for (int64_t position = 0; position < length; ++position) {
      result[position] = values[place(index, position)];
    }
    return result;
  }

  kernels::Columns columns() const { return {length, count, count}; }

  int64_t count;
  int64_t length;
  bool asColumns;
};

std::vector<Lines> everyLayoutOfLines() {
  std::vector<Lines> layouts;
  for (const int64_t length : kLineLengths) {
    for (const int64_t count : kLineCounts) {
      layouts.insert(layouts.end(), {{count, length, false}, {count, length, true}});
    }
  }
  return layouts;
}

double reducedLine(const Line& line, Reduction reduction) {
  const double sum = std::accumulate(line.begin(), line.end(), 0.0);
  if (reduction == Reduction::kSum || std::isnan(sum)) {
    return sum;
  }
  if (reduction == Reduction::kProduct) {
    return std::accumulate(line.begin(), line.end(), 1.0, std::multiplies());
  }
  return reduction == Reduction::kMinimum ? std::ranges::min(line) : std::ranges::max(line);
}

std::vector<float> softmaxOfLines(const Lines& lines, const std::vector<float>& values,
                                  bool logarithmic) {
  std::vector<float> results(values.size());
  for (int64_t index = 0; index < lines.count; ++index) {
    const Line line = lines.line(values, index);
    double total = 0;
    for (const double value : line) {
      total += std::exp(value);
    }
    for (int64_t position = 0; position < lines.length; ++position) {
      const double logarithm = line[position] - std::log(total);
      results[lines.place(index, position)] =
          static_cast<float>(logarithmic ? logarithm : std::exp(logarithm));
    }
  }
  return results;
}

std::vector<float> normalizedRow(const kernels::NormRow<float>& row) {
  Line line(row.input, row.input + row.length);
  for (int64_t index = 0; row.residual != nullptr && index < row.length; ++index) {
    line[index] = row.input[index] + row.residual[index];
  }
  const auto length = static_cast<double>(row.length);
  const double mean = row.centered ? reducedLine(line, Reduction::kSum) / length : 0;
  double variance = 0;
  for (const double value : line) {
    variance += (value - mean) * (value - mean) / length;
  }
  std::vector<float> results(row.length);
  for (int64_t index = 0; index < row.length; ++index) {
    const int64_t channel = index / row.channelLength;
    const double standard = (line[index] - mean) / std::sqrt(variance + row.epsilon);
    results[index] = static_cast<float>(
        row.scale != nullptr ? standard * row.scale[channel] + row.bias[channel] : standard);
  }
  return results;
}

class ReduceKernels : public TierTest {};

TEST_P(ReduceKernels, ReductionsMatchDoublesAndKeepNan) {
  for (const Lines& lines : everyLayoutOfLines()) {
    std::vector<float> values = randomFloats(lines.count * lines.length, 1, 0.8f, 1.2f);
    if (lines.count > 1) {
      values[lines.place(1, lines.length / 2)] = std::numeric_limits<float>::quiet_NaN();
    }
    const GuardedArray<float> input(values);
    const GuardedArray<float> output(lines.count);
    for (const Reduction reduction :
         {Reduction::kSum, Reduction::kProduct, Reduction::kMinimum, Reduction::kMaximum}) {
      if (lines.asColumns) {
        kernels().reduce.reduceColumns(input.data(), output.data(), lines.columns(), reduction);
      } else {
        kernels().reduce.reduceRows(input.data(), output.data(), lines.count, lines.length,
                                    reduction);
      }
      std::vector<float> expected(lines.count);
      for (int64_t index = 0; index < lines.count; ++index) {
        expected[index] = static_cast<float>(reducedLine(lines.line(values, index), reduction));
      }
      ASSERT_TRUE(allClose(output.values(), expected, 2e-6))
          << lines.count << " x " << lines.length;
    }
  }
}

TEST_P(ReduceKernels, SoftmaxSurvivesLargeAndMaskedScores) {
  for (const Lines& lines : everyLayoutOfLines()) {
    std::vector<float> values = randomFloats(lines.count * lines.length, 2, 190, 200);
    if (lines.length > 2) {
      values[lines.place(0, 0)] = -std::numeric_limits<float>::infinity();
      values[lines.place(0, 2)] = -3.4e38f;
    }
    for (const bool logarithmic : {false, true}) {
      const GuardedArray<float> data(values);
      const kernels::ReduceKernels& table = kernels().reduce;
      if (lines.asColumns) {
        table.softmaxColumns(data.data(), data.data(), lines.columns(), logarithmic, {});
      } else {
        (logarithmic ? table.logSoftmax : table.softmax)(data.data(), data.data(), lines.count,
                                                         lines.length);
      }
      ASSERT_TRUE(allClose(data.values(), softmaxOfLines(lines, values, logarithmic), 1e-6))
          << lines.count << " x " << lines.length;
    }
  }
}

TEST_P(ReduceKernels, SoftmaxGivesDenormalProbabilities) {
  for (const int64_t length : {2, 40}) {
    const GuardedArray row(std::vector<float>(length, -95));
    row[0] = 0;
    kernels().reduce.softmax(row.data(), row.data(), 1, length);
    EXPECT_EQ(row[0], 1);
    EXPECT_NEAR(std::log(row[length - 1]), -95, 1e-3);
  }
}

TEST_P(ReduceKernels, SoftmaxTakesLongLinesInStretches) {
  const kernels::ReduceKernels& table = kernels().reduce;
  for (const bool asColumns : {false, true}) {
    const Lines lines{.count = asColumns ? 3 : 1, .length = 9001, .asColumns = asColumns};
    std::vector<float> values = randomFloats(lines.count * lines.length, 2, 190, 200);
    std::fill_n(values.begin(), values.size() / 2, -std::numeric_limits<float>::infinity());
    for (const bool logarithmic : {false, true}) {
      const GuardedArray<float> data(values);
      if (asColumns) {
        table.softmaxColumns(data.data(), data.data(), lines.columns(), logarithmic, {});
      } else {
        table.softmaxLongRow(data.data(), data.data(), lines.length, logarithmic, {});
      }
      EXPECT_TRUE(allClose(data.values(), softmaxOfLines(lines, values, logarithmic), 1e-6));
    }
  }
}

TEST_P(ReduceKernels, NormsMatchDoubles) {
  for (const int64_t length : {3, 12, 48, 201, 9000}) {
    for (int variant = 0; variant < 16; ++variant) {
      const auto has = [&](int bit) { return (variant >> bit & 1) != 0; };
      const int64_t channelLength = has(0) ? length / 3 : 1;
      const GuardedArray<float> input(randomFloats(length, 3));
      const GuardedArray<float> residual(randomFloats(length, 4));
      const GuardedArray<float> scale(randomFloats(length / channelLength, 5));
      const GuardedArray<float> bias(randomFloats(length / channelLength, 6));
      const GuardedArray<float> output(length);
      const kernels::NormRow<float> row{.input = input.data(),
                                        .residual = has(1) ? residual.data() : nullptr,
                                        .sum = output.data(),
                                        .scale = has(2) ? scale.data() : nullptr,
                                        .bias = has(2) ? bias.data() : nullptr,
                                        .channelLength = channelLength,
                                        .output = output.data(),
                                        .length = length,
                                        .epsilon = 1e-3f,
                                        .centered = has(3)};
      kernels().reduce.normalize(row);
      ASSERT_TRUE(allClose(output.values(), normalizedRow(row), 2e-6))
          << length << ", variant " << variant;
    }
  }
}

TEST_P(ReduceKernels, NormsKeepASmallVarianceBesideALargeMean) {
  const GuardedArray<float> data(std::vector<float>{4096, 4098, 4096, 4098});
  const kernels::NormStatistics<float> statistics =
      kernels().reduce.normalize({.input = data.data(), .output = data.data(), .length = 4});
  EXPECT_EQ(statistics.mean, 4097);
  EXPECT_EQ(data.values(), (std::vector<float>{-1, 1, -1, 1}));
}

LINNET_ON_EVERY_TIER(ReduceKernels);

}  // namespace
}  // namespace linnet::test
