/// GroupedMatMul, the product of a mixture of experts. Each row of the output is one choice of a
/// group by a token. The choices are sorted by group, so that the tokens which share a matrix are
/// gathered into one product and read it once.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/selection.h"
#include "backend/cpu/product/layer.h"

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

  DataType type_;
  DataType indexType_;
  int64_t choices_;
  int64_t choicesPerToken_;
  int64_t depth_;
  int64_t columns_;
  int64_t groups_;
  int64_t blockRows_ = 1;
  Multiplier multiplier_;
  PackedMatrices weights_;
  Scratch<int64_t> order_;
  Scratch<std::byte> gathered_;
  Scratch<std::byte> results_;
};

GroupedMatMulTask::GroupedMatMulTask(Context& context)
    : type_(context.input(kTokens).type),
      indexType_(context.input(kGroupIndices).type),
      choices_(context.input(kGroupIndices).count()),
      choicesPerToken_(context.input(kGroupIndices).dims[1]),
      depth_(context.input(kTokens).dims[1]),
      columns_(context.output(0).dims[2]),
      groups_(context.input(kWeights).dims[0]),
      order_(context.scratch<int64_t>(choices_)) {
  const bool transposed = context.attributes().flag("transB");
  const PanelLayout layout(
      context.settings(), {.format = formatOf(type_), .rows = choices_, .depth = depth_}, columns_);
  multiplier_ = Multiplier(context, {layout});
  weights_ = PackedMatrices(context, layout,
                            {.values = {.input = kWeights,
                                        .depthStride = transposed ? 1 : columns_,
                                        .columnStride = transposed ? depth_ : 1},
                             .count = groups_,
                             .matrixStride = checkedMultiply(depth_, columns_)});
  context.describe(layout.kernel().name, 2 * static_cast<double>(context.output(0).count()) *
                                             static_cast<double>(depth_));
  // An item of work has as many rows as an average group, so a few tokens still occupy every
  // thread.
  blockRows_ =
      std::clamp<int64_t>(choices_ / std::max<int64_t>(groups_, 1), 1, multiplier_.blockRows());
  gathered_ =
      context.workerScratch<std::byte>(byteSize(type_, checkedMultiply(blockRows_, depth_)));
  results_ =
      context.workerScratch<std::byte>(byteSize(type_, checkedMultiply(blockRows_, columns_)));
}

void GroupedMatMulTask::operator()(const RunContext& run) const {
  const int64_t* order = sortChoices(run);
  weights_.prepare(run);
  const Loop loop{
      .count = ceilDivide(choices_, blockRows_),
      .flopsPerItem = 2 * static_cast<double>(blockRows_) * static_cast<double>(depth_ * columns_),
      .bytesPerItem = static_cast<double>(multiplier_.layout().bytes())};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t* first = order + block * blockRows_;
      const int64_t* const blockEnd = order + std::min((block + 1) * blockRows_, choices_);
      while (first < blockEnd) {
        const int64_t* last = std::find_if(first, blockEnd, [&](int64_t choice) {
          return groupOf(run, choice) != groupOf(run, *first);
        });
        multiplyChoices(run, first, last - first, worker);
        first = last;
      }
    }
  });
}

const int64_t* GroupedMatMulTask::sortChoices(const RunContext& run) const {
  int64_t* order = run.scratch(order_);
  for (int64_t choice = 0; choice < choices_; ++choice) {
    if (const int64_t group = groupOf(run, choice); group < 0 || group >= groups_) {
      refuseIndex(group, groups_);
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
  const int64_t tokenBytes = depth_ * sizeOf(type_);
  const int64_t resultBytes = columns_ * sizeOf(type_);
  std::byte* gathered = run.scratch(gathered_, worker);
  std::byte* results = run.scratch(results_, worker);
  for (int64_t row = 0; row < count; ++row) {
    std::copy_n(run.input(kTokens) + choices[row] / choicesPerToken_ * tokenBytes, tokenBytes,
                gathered + row * tokenBytes);
  }
  const int64_t group = groupOf(run, choices[0]);
  const std::byte* bias = run.input(kBias);
  Product product{.left = {.data = gathered, .rowStride = depth_, .segmentLength = depth_},
                  .rows = count,
                  .weights = weights_.matrix(run, group),
                  .epilogue = {.output = results,
                               .outputStride = columns_,
                               .bias = bias != nullptr ? bias + group * resultBytes : nullptr,
                               .type = type_}};
  multiplier_.multiply(run, product, worker);
  for (int64_t row = 0; row < count; ++row) {
    std::copy_n(results + row * resultBytes, resultBytes,
                run.output(0) + choices[row] * resultBytes);
  }
}

Task planGroupedMatMul(Context& context) {
  return context.output(0).count() > 0 ? Task(GroupedMatMulTask(context)) : Task();
}

}  // namespace

void addGroupedMatMul(CreatorRegistry& registry) {
  registry.add(
      "GroupedMatMul",
      {.plan = planGroupedMatMul, .types = {kFloat32, kFloat64}, .flushesDenormals = true});
}

}  // namespace linnet::cpu
