#include "backend/cpu/kernels/reduce.h"

#include <algorithm>
#include <array>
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

constexpr int64_t kLineLengths[] = {1, 2, 7, 8, 9, 16, 31, 64, 67, 300};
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

  kernels::Lines shape() const { return {length, asColumns ? count : 1, count}; }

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
  double sum = 0;
  for (const double value : line) {
    const double term = reduction == Reduction::kSumOfMagnitudes ? std::abs(value) : value;
    sum += reduction == Reduction::kSumOfSquares ? value * value : term;
  }
  if (reduction == Reduction::kSum || reduction > Reduction::kMaximum || std::isnan(sum)) {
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

std::vector<float> normalizedRow(const kernels::NormRows<float>& row) {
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
         {Reduction::kSum, Reduction::kProduct, Reduction::kMinimum, Reduction::kMaximum,
          Reduction::kSumOfSquares, Reduction::kSumOfMagnitudes}) {
      kernels().reduce.reduce(DataType::kFloat32, reduction, input.data(), output.data(),
                              lines.shape());
      std::vector<float> expected(lines.count);
      for (int64_t index = 0; index < lines.count; ++index) {
        expected[index] = static_cast<float>(reducedLine(lines.line(values, index), reduction));
      }
      ASSERT_TRUE(allClose(output.values(), expected, 2e-6))
          << lines.count << " x " << lines.length;
    }
  }
}

TEST_P(ReduceKernels, KeepsInterleavedLinesApart) {
  constexpr int64_t kRows = 37;
  for (int ways = 2; ways <= kernels().lanes; ways *= 2) {
    for (const int64_t length : kLineLengths) {
      const GuardedArray<float> input(randomFloats(kRows * length * ways, 1));
      const GuardedArray<float> output(kRows * ways);
      kernels().reduce.reduce(DataType::kFloat32, Reduction::kMinimum, input.data(), output.data(),
                              {length * ways, 1, kRows, ways});
      std::vector<float> expected(output.size(), 1);
      for (int64_t index = 0; index < input.size(); ++index) {
        float& least = expected[index / (length * ways) * ways + index % ways];
        least = std::min(least, input[index]);
      }
      EXPECT_EQ(output.values(), expected) << ways << " x " << length;
    }
  }
}

/// Small values with many ties. In a type without a sign, the negative ones are the largest.
template <typename T>
std::vector<T> tiedValues(int64_t count) {
  std::vector<T> values;
  for (const float value : randomFloats(count, 7, -20, 20)) {
    values.push_back(static_cast<T>(static_cast<int>(value)));
  }
  if (std::is_floating_point_v<T> && count > 40) {
    values[count / 3] = values[count / 3 + 1] = std::numeric_limits<T>::quiet_NaN();
    values[count / 2] = std::numeric_limits<T>::infinity();
    values[0] = -values[count / 2];
  }
  return values;
}

/// Orders the positions of a line from the best to the worst, with NaN at one end.
template <typename T>
auto bestFirst(const Lines& lines, const T* values, int64_t line, kernels::Extreme extreme,
               bool nanWins) {
  return [=](int64_t first, int64_t second) {
    const T left = values[lines.place(line, first)];
    const T right = values[lines.place(line, second)];
    if (std::isnan(left) != std::isnan(right)) {
      return std::isnan(left) == nanWins;
    }
    if (left < right || left > right) {
      return extreme.largest == (left > right);
    }
    return extreme.lastOfEquals ? first > second : first < second;
  };
}

template <typename T>
void expectExactResults(const kernels::ReduceKernels& table) {
  const DataType type = dataTypeOf<T>();
  for (const Lines& lines : everyLayoutOfLines()) {
    SCOPED_TRACE(testing::Message() << nameOf(type) << lines.count << " x " << lines.length);
    const GuardedArray<T> input(tiedValues<T>(lines.count * lines.length));
    const GuardedArray<T> output(lines.count);
    const GuardedArray<int64_t> positions(lines.count);
    const auto isSame = [](T left, T right) {
      return left == right || (std::isnan(left) && std::isnan(right));
    };
    for (const kernels::Extreme extreme : {kernels::Extreme{true, false}, {false, true}}) {
      table.reduce(type, extreme.largest ? Reduction::kMaximum : Reduction::kMinimum, input.data(),
                   output.data(), lines.shape());
      const bool searches = lines.asColumns && sizeof(T) > 1;
      if (searches) {
        table.findExtremes(type, extreme, input.data(), positions.data(), lines.shape(), {});
      }
      for (int64_t line = 0; line < lines.count; ++line) {
        const auto isBetter = bestFirst(lines, input.data(), line, extreme, true);
        int64_t best = 0;
        for (int64_t position = 1; position < lines.length; ++position) {
          best = isBetter(position, best) ? position : best;
        }
        ASSERT_TRUE(isSame(output[line], input[lines.place(line, best)]));
        ASSERT_TRUE(!searches || positions[line] == best);
      }
    }
    if (sizeof(T) > 1) {
      table.reduce(type, Reduction::kSum, input.data(), output.data(), lines.shape());
      const GuardedArray<T> running(input.size());
      if (lines.asColumns) {
        table.scanColumns(type, Reduction::kSum, input.data(), running.data(), lines.shape(),
                          false);
      }
      for (int64_t line = 0; line < lines.count; ++line) {
        T sum = 0;
        for (int64_t position = 0; position < lines.length; ++position) {
          sum += input[lines.place(line, position)];
          ASSERT_TRUE(!lines.asColumns || isSame(running[lines.place(line, position)], sum));
        }
        ASSERT_TRUE(isSame(output[line], sum));
      }
    }
  }
}

TEST_P(ReduceKernels, SumsAndExtremesOfEveryTypeAreExact) {
  expectExactResults<float>(kernels().reduce);
  expectExactResults<double>(kernels().reduce);
  expectExactResults<int32_t>(kernels().reduce);
  expectExactResults<int64_t>(kernels().reduce);
  expectExactResults<uint64_t>(kernels().reduce);
  expectExactResults<int8_t>(kernels().reduce);
  expectExactResults<uint8_t>(kernels().reduce);
}

TEST_P(ReduceKernels, RanksColumnsAsAStableSortDoes) {
  for (const int64_t length : {1, 5, 64}) {
    const Lines lines{.count = 37, .length = length, .asColumns = true};
    const GuardedArray<float> input(tiedValues<float>(lines.count * length));
    const GuardedArray<int64_t> positions(lines.count * length);
    for (const bool largest : {false, true}) {
      kernels().reduce.rankColumns(input.data(), positions.data(), lines.shape(), length, largest);
      for (int64_t line = 0; line < lines.count; ++line) {
        std::vector<int64_t> expected(length);
        std::iota(expected.begin(), expected.end(), 0);
        std::ranges::sort(expected, bestFirst(lines, input.data(), line, {largest}, largest));
        for (int64_t place = 0; place < length; ++place) {
          ASSERT_EQ(positions[lines.place(line, place)], expected[place]);
        }
      }
    }
  }
}

TEST_P(ReduceKernels, FindsValuesThatReachABound) {
  for (const int64_t length : kLineLengths) {
    const GuardedArray<float> values(tiedValues<float>(length));
    for (const float sign : {1.0F, -1.0F}) {
      std::vector<int32_t> expected;
      for (int32_t position = 0; position < length; ++position) {
        if (!(sign * values[position] < -3)) {
          expected.push_back(position);
        }
      }
      std::vector<int32_t> found(length);
      found.resize(kernels().reduce.findAtLeast(values.data(), static_cast<int32_t>(length), sign,
                                                -3, found.data()));
      EXPECT_EQ(found, expected);
    }
  }
}

TEST_P(ReduceKernels, FindsAnOverlapWithAnyBoxOfARange) {
  // Unit squares, side by side.
  constexpr int64_t kCount = 37;
  const GuardedArray<float> top(kCount);
  const GuardedArray<float> left(kCount);
  const GuardedArray<float> bottom(std::vector<float>(kCount, 1));
  const GuardedArray<float> right(kCount);
  std::iota(left.data(), left.data() + kCount, 0);
  std::iota(right.data(), right.data() + kCount, 1);
  const kernels::BoxEdges edges{top.data(), left.data(), bottom.data(), right.data()};
  for (int64_t index = 0; index < kCount; ++index) {
    const std::array<float, 4> half{0, left[index], 0.5F, right[index]};
    const auto overlaps = [&](int64_t begin, int64_t end, float threshold) {
      return kernels().reduce.overlapsAny(half.data(), edges, begin, end, threshold);
    };
    EXPECT_TRUE(overlaps(0, kCount, 0.49F));
    EXPECT_FALSE(overlaps(0, kCount, 0.5F));
    EXPECT_FALSE(overlaps(0, index, -1));
    EXPECT_FALSE(overlaps(index + 1, kCount, -1));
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
      kernels().reduce.softmax(data.data(), data.data(), lines.shape(), logarithmic, {});
      ASSERT_TRUE(allClose(data.values(), softmaxOfLines(lines, values, logarithmic), 1e-6))
          << lines.count << " x " << lines.length;
    }
  }
}

TEST_P(ReduceKernels, SoftmaxGivesDenormalProbabilities) {
  for (const int64_t length : {2, 40}) {
    const GuardedArray row(std::vector<float>(length, -95));
    row[0] = 0;
    kernels().reduce.softmax(row.data(), row.data(), {length, 1, 1}, false, {});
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
      table.softmax(data.data(), data.data(), lines.shape(), logarithmic, {});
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
      const kernels::NormRows<float> row{.input = input.data(),
                                         .residual = has(1) ? residual.data() : nullptr,
                                         .sum = output.data(),
                                         .scale = has(2) ? scale.data() : nullptr,
                                         .bias = has(2) ? bias.data() : nullptr,
                                         .channelLength = channelLength,
                                         .output = output.data(),
                                         .length = length,
                                         .epsilon = 1e-3f,
                                         .centered = has(3)};
      kernels().reduce.normalize(row, 0, 1);
      ASSERT_TRUE(allClose(output.values(), normalizedRow(row), 2e-6))
          << length << ", variant " << variant;
    }
  }
}

TEST_P(ReduceKernels, NormsGiveARowTheSameBitsInAnyBatch) {
  constexpr int64_t kRows = 37;
  for (const int64_t length : {3, 24, 300}) {
    const GuardedArray<float> input(randomFloats(kRows * length, 3));
    const GuardedArray<float> scale(randomFloats(5 * length, 5));
    const GuardedArray<float> output(input.size());
    const GuardedArray<float> inverses(kRows);
    const kernels::NormRows<float> rows{.input = input.data(),
                                        .scale = scale.data(),
                                        .groups = 5,
                                        .output = output.data(),
                                        .inverseDeviations = inverses.data(),
                                        .length = length};
    kernels().reduce.normalize(rows, 0, kRows);
    const std::pair together{output.values(), inverses.values()};
    for (int64_t row = 0; row < kRows; ++row) {
      kernels().reduce.normalize(rows, row, row + 1);
    }
    EXPECT_EQ(std::pair(output.values(), inverses.values()), together);
  }
}

TEST_P(ReduceKernels, NormsKeepASmallVarianceBesideALargeMean) {
  const GuardedArray<float> data(std::vector<float>{4096, 4098, 4096, 4098});
  float mean = 0;
  kernels().reduce.normalize(
      {.input = data.data(), .output = data.data(), .means = &mean, .length = 4}, 0, 1);
  EXPECT_EQ(mean, 4097);
  EXPECT_EQ(data.values(), (std::vector<float>{-1, 1, -1, 1}));
}

LINNET_ON_EVERY_TIER(ReduceKernels);

}  // namespace
}  // namespace linnet::test
