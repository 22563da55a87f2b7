/// GroupedMatMul, the product of a mixture of experts. Each row of the output is one choice of a
/// group by a token. The choices are sorted by group, so that the tokens which share a matrix are
/// gathered into one product and read it once.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/ops/movement/selection.h"
#include "backend/cpu/product/multiplier.h"
#include "backend/cpu/product/product_inputs.h"

namespace linnet::cpu {
namespace {

class GroupedMatMulTask {
 public:
  explicit GroupedMatMulTask(Context& context);

  void operator()(const RunContext& run) const;

 private:
  enum Input : uint8_t { kTokens, kWeights, kGroupIndices, kBias };

  int64_t groupOf(const RunContext& run, int64_t choice) const {
    return indexAt(indexType_, run.input(kGroupIndices), choice);
  }

  const int64_t* sortChoices(const RunContext& run) const;
  void multiplyChoices(const RunContext& run, const int64_t* choices, int64_t count,
                       int worker) const;
  void multiplyInDoubles(const RunContext& run, int64_t choice) const;

  bool inDoubles_;
  DataType indexType_;
  int64_t choices_;
  int64_t choicesPerToken_;
  int64_t depth_;
  int64_t columns_;
  int64_t blockRows_ = 1;
  ConstantMatrices matrices_;
  Multiplier multiplier_;
  ProductWeights weights_;
  Scratch<int64_t> order_;
  Scratch<float> gathered_;
  Scratch<float> results_;
};

GroupedMatMulTask::GroupedMatMulTask(Context& context)
    : inDoubles_(context.input(kTokens).type == kFloat64),
      indexType_(context.input(kGroupIndices).type),
      choices_(context.input(kGroupIndices).count()),
      choicesPerToken_(context.input(kGroupIndices).dims[1]),
      depth_(context.input(kTokens).dims[1]),
      columns_(context.output(0).dims[2]),
      order_(context.scratch<int64_t>(choices_)) {
  const bool transposed = context.attributes().flag("transB");
  matrices_.depthStride = transposed ? 1 : columns_;
  matrices_.columnStride = transposed ? depth_ : 1;
  matrices_.count = context.input(kWeights).dims[0];
  matrices_.matrixStride = checkedMultiply(depth_, columns_);
  context.describe(
      inDoubles_ ? "plain" : "gemm",
      2 * static_cast<double>(context.output(0).count()) * static_cast<double>(depth_));
  if (inDoubles_) {
    return;
  }
  multiplier_ = Multiplier(context.settings(), depth_, columns_);
  weights_ = ProductWeights(context, multiplier_.layout(), matrices_, kWeights);
  // An item of work has as many rows as an average group, so a few tokens still occupy every
  // thread.
  blockRows_ = std::clamp<int64_t>(choices_ / std::max<int64_t>(matrices_.count, 1), 1,
                                   multiplier_.blockRows());
  gathered_ = context.workerScratch<float>(checkedMultiply(blockRows_, depth_));
  results_ = context.workerScratch<float>(checkedMultiply(blockRows_, columns_));
}

void GroupedMatMulTask::operator()(const RunContext& run) const {
  const int64_t* order = sortChoices(run);
  if (!inDoubles_) {
    weights_.prepare(run);
  }
  const Loop loop{.count = ceilDivide(choices_, blockRows_),
                  .flopsPerItem = 2 * static_cast<double>(blockRows_) *
                                  static_cast<double>(matrices_.matrixStride),
                  .bytesPerItem = sizeof(float) * static_cast<double>(matrices_.matrixStride)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t* first = order + block * blockRows_;
      const int64_t* const blockEnd = order + std::min((block + 1) * blockRows_, choices_);
      while (first < blockEnd) {
        const int64_t* last = std::find_if(first, blockEnd, [&](int64_t choice) {
          return groupOf(run, choice) != groupOf(run, *first);
        });
        if (inDoubles_) {
          multiplyInDoubles(run, *first);
        } else {
          multiplyChoices(run, first, last - first, worker);
        }
        first = last;
      }
    }
  });
}

const int64_t* GroupedMatMulTask::sortChoices(const RunContext& run) const {
  int64_t* order = run.scratch(order_);
  for (int64_t choice = 0; choice < choices_; ++choice) {
    if (const int64_t group = groupOf(run, choice); group < 0 || group >= matrices_.count) {
      refuseIndex(group, matrices_.count);
    }
    order[choice] = choice;
  }
  std::sort(order, order + choices_, [&](int64_t left, int64_t right) {
    return std::pair(groupOf(run, left), left) < std::pair(groupOf(run, right), right);
  });
  return order;
}

void GroupedMatMulTask::multiplyChoices(const RunContext& run, const int64_t* choices,
                                        int64_t count, int worker) const {
  float* gathered = run.scratch(gathered_, worker);
  float* results = run.scratch(results_, worker);
  for (int64_t row = 0; row < count; ++row) {
    std::copy_n(run.input<float>(kTokens) + choices[row] / choicesPerToken_ * depth_, depth_,
                gathered + row * depth_);
  }
  const int64_t group = groupOf(run, choices[0]);
  const auto* bias = run.input<float>(kBias);
  multiplier_.multiply({.input = {.data = gathered, .rowStride = depth_, .runLength = depth_},
                        .weights = weights_.data(run, group),
                        .rows = count,
                        .output = results,
                        .outputStride = columns_,
                        .bias = bias != nullptr ? bias + group * columns_ : nullptr});
  for (int64_t row = 0; row < count; ++row) {
    std::copy_n(results + row * columns_, columns_, run.output<float>(0) + choices[row] * columns_);
  }
}

void GroupedMatMulTask::multiplyInDoubles(const RunContext& run, int64_t choice) const {
  const int64_t group = groupOf(run, choice);
  const double* token = run.input<double>(kTokens) + choice / choicesPerToken_ * depth_;
  const double* weights = run.input<double>(kWeights) + group * matrices_.matrixStride;
  const auto* bias = run.input<double>(kBias);
  for (int64_t column = 0; column < columns_; ++column) {
    double sum = bias != nullptr ? bias[group * columns_ + column] : 0;
    for (int64_t step = 0; step < depth_; ++step) {
      sum += token[step] * weights[step * matrices_.depthStride + column * matrices_.columnStride];
    }
    run.output<double>(0)[choice * columns_ + column] = sum;
  }
}

}  // namespace

Task planGroupedMatMul(Context& context) {
  return context.output(0).count() > 0 ? Task(GroupedMatMulTask(context)) : Task();
}

}  // namespace linnet::cpu
