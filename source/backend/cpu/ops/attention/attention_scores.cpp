#include "backend/cpu/ops/attention/attention_scores.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/cpu/kernels/elementwise.h"

namespace linnet::cpu {
namespace {

using kernels::BinaryFunction;
using kernels::ElementBlock;
using StepKind = ScoreStep::Kind;

/// More than any number of keys, and safe to add to a position.
constexpr int64_t kEndlessReach = std::numeric_limits<int64_t>::max() / 4;

int64_t reachOf(const Attributes& attributes, std::string_view window) {
  const int64_t size = attributes.integer(window, -1);
  return size < 0 ? kEndlessReach : std::min(size, kEndlessReach);
}

/// An operation in place on the scores of some keys, with them as its first input.
ElementBlock overScores(const ScoreWindow& window, KeyRange keys, ElementBlock::Input second) {
  float* scores = window.scores + keys.begin * window.width;
  return {.inputs = {{scores}, second},
          .output = scores,
          .rows = 1,
          .columns = (keys.end - keys.begin) * window.width};
}

BinaryFunction functionOf(StepKind kind) {
  constexpr BinaryFunction kByKind[] = {BinaryFunction::kAdd,      BinaryFunction::kSubtract,
                                        BinaryFunction::kMultiply, BinaryFunction::kDivide,
                                        BinaryFunction::kMinimum,  BinaryFunction::kMaximum};
  return kByKind[static_cast<int>(kind)];
}

}  // namespace

kernels::CopyKernel transposerFor(const kernels::Kernels& kernels,
                                  const kernels::CopyBlock& block) {
  const bool fillsSquare = std::min(block.rows.count, block.columns.count) >= kernels.lanes;
  return fillsSquare && block.elementBytes == sizeof(float) ? kernels.attention.transpose
                                                            : kernels.copy.transpose;
}

ScoreSteps::ScoreSteps(Context& context, const Dims& shape, int64_t blockScores)
    : kernels_(&context.kernels()),
      shape_(shape),
      reachBefore_(reachOf(context.attributes(), "left_window_size")),
      reachAfter_(context.attributes().flag("is_causal")
                      ? 0
                      : reachOf(context.attributes(), "right_window_size")),
      alignsEnds_(context.attributes().flag("aligns_ends")),
      maskedKeys_(shape[3]),
      countStride_(strideAlongBatch(context, FusedAttentionInput::kKeyCounts)),
      positionStride_(strideAlongBatch(context, FusedAttentionInput::kPositions)) {
  int input = FusedAttentionInput::kFirstOperand;
  for (const ScoreStep& given : scoreStepsOf(context.node())) {
    Step& step = steps_.emplace_back(Step{given, input++});
    if (step.operand == kNoValue) {
      continue;
    }
    const Dims& operand = context.input(step.input).dims;
    if (step.kind == StepKind::kAddToPadding) {
      // Starts follow the ends only in a list of two entries for each sequence.
      step.strides = {operand[0] == 2 * shape[0] ? shape[0] : 0};
      continue;
    }
    step.frameSizes = toConcrete(step.framed(toSymbolic(shape))).value_or(Dims());
    step.strides = broadcastStrides(operand, step.frameSizes);
    if (!operand.empty() && operand.back() != 1) {
      maskedKeys_ = std::min(maskedKeys_, operand.back());
    }
  }
  operand_ = context.workerScratch<float>(steps_.empty() ? 0 : blockScores);
}

int64_t ScoreSteps::mostKeys(const RunContext& run) const {
  const auto* counts = run.input<int64_t>(FusedAttentionInput::kKeyCounts);
  int64_t most = counts != nullptr ? 0 : shape_[3];
  for (int64_t batch = 0; counts != nullptr && batch < shape_[0]; ++batch) {
    const int64_t count = counts[batch * countStride_];
    if (count < 0 || count > shape_[3]) {
      fail(ErrorCode::kBadInput, "the counts of keys have the entry ", count, "; expected 0 to ",
           shape_[3]);
    }
    most = std::max(most, count);
  }
  return most;
}

ScoreSteps::Sequence ScoreSteps::sequenceOf(const RunContext& run, int64_t batch) const {
  const auto* counts = run.input<int64_t>(FusedAttentionInput::kKeyCounts);
  const auto* positions = run.input<int64_t>(FusedAttentionInput::kPositions);
  const int64_t keys = counts != nullptr ? counts[batch * countStride_] : shape_[3];
  const int64_t position = positions != nullptr ? positions[batch * positionStride_] : 0;
  return {alignsEnds_ ? keys - shape_[2] : position, std::min(keys, maskedKeys_)};
}

KeyRange ScoreSteps::visibleKeys(const RunContext& run, int64_t batch, int64_t query) const {
  const auto [position, keys] = sequenceOf(run, batch);
  return {std::max<int64_t>(position + query - reachBefore_, 0),
          std::min(position + query + reachAfter_ + 1, keys)};
}

const std::byte* ScoreSteps::operandAt(const RunContext& run, const Step& step,
                                       const QueryBlock& queries, int64_t head, int64_t key) const {
  const int queryAxis = step.strides.size() - 2;
  int64_t offset = queries.first * step.strides[queryAxis] + key * step.strides.back();
  int64_t matrix = queries.batch * shape_[1] + queries.firstHead + head;
  for (int axis = queryAxis - 1; axis >= 0; --axis) {
    offset += matrix % step.frameSizes[axis] * step.strides[axis];
    matrix /= step.frameSizes[axis];
  }
  return run.input(step.input) + offset * (step.selects() ? 1 : int64_t{sizeof(float)});
}

bool ScoreSteps::biasHidesAll(const RunContext& run, const QueryBlock& queries, int64_t head,
                              int64_t query) const {
  if (steps_.empty() || !steps_.back().addsTensor()) {
    return false;
  }
  const Dims& strides = steps_.back().strides;
  const float* bias =
      reinterpret_cast<const float*>(operandAt(run, steps_.back(), queries, head, 0)) +
      query * strides[strides.size() - 2];
  const KeyRange visible = visibleKeys(run, queries.batch, queries.first + query);
  for (int64_t key = visible.begin; key < visible.end; ++key) {
    if (bias[key * strides.back()] != kHiddenScore) {
      return false;
    }
  }
  return true;
}

int64_t ScoreSteps::coveredKeys(const ScoreWindow& window) const {
  return std::min(window.keys, maskedKeys_ - window.firstKey);
}

void ScoreSteps::copyOperand(const RunContext& run, const Step& step, const ScoreWindow& window,
                             void* target) const {
  const QueryBlock& queries = window.queries;
  const int64_t bytes = step.selects() ? 1 : int64_t{sizeof(float)};
  const int64_t keyStride = step.strides.back();
  const int64_t queryStride = step.strides[step.strides.size() - 2];
  kernels::CopyBlock block{.planes = {},
                           .rows = {coveredKeys(window), keyStride * bytes, window.width * bytes},
                           .columns = {queries.count, queryStride * bytes, bytes},
                           .elementBytes = bytes};
  kernels::CopyKernel copy =
      keyStride == 1 ? transposerFor(*kernels_, block) : kernels_->copy.strided;
  if (window.width == 1 && keyStride == 1) {
    block.columns = std::exchange(block.rows, {});
    copy = kernels_->copy.contiguous;
  } else if (queryStride == 0) {
    // Filling the padding too saves a partial vector.
    block.columns.count = queries.heads == 1 ? window.width : queries.count;
    copy = kernels_->copy.repeat;
  }
  for (int64_t head = 0; head < queries.heads; ++head) {
    copy(block, operandAt(run, step, queries, head, window.firstKey),
         static_cast<std::byte*>(target) + head * queries.count * bytes);
  }
}

bool ScoreSteps::startWithBias(const RunContext& run, const ScoreWindow& window) const {
  const bool starts = !steps_.empty() && steps_[0].addsTensor() && coveredKeys(window) > 0;
  if (starts) {
    copyOperand(run, steps_[0], window, window.scores);
  }
  return starts;
}

void ScoreSteps::finish(const RunContext& run, const ScoreWindow& window, bool started,
                        AttentionStage stage, float hidden) const {
  for (size_t index = started ? 1 : 0; index < steps_.size(); ++index) {
    const bool masks = steps_[index].operand != kNoValue;
    if (stage < (masks ? AttentionStage::kMasked : AttentionStage::kCapped)) {
      return;
    }
    take(run, steps_[index], window);
  }
  if (stage >= AttentionStage::kMasked) {
    hideKeysOutOfSight(run, window, hidden);
  }
}

void ScoreSteps::take(const RunContext& run, const Step& step, const ScoreWindow& window) const {
  const kernels::ElementwiseKernels& elementwise = kernels_->elementwise;
  ElementBlock block = overScores(window, {0, window.keys}, {&step.amount, 0, 0});
  if (step.kind == StepKind::kTanh) {
    elementwise.activate(window.scores, window.scores, block.columns,
                         {.kind = Activation::Kind::kTanh});
  } else if (step.kind == StepKind::kAddToPadding) {
    addToPadding(run, step, window);
  } else if (step.operand == kNoValue) {
    elementwise.binary(block, functionOf(step.kind));
  } else if (coveredKeys(window) > 0) {
    float* operand = run.scratch(operand_, window.worker);
    copyOperand(run, step, window, operand);
    if (step.selects()) {
      const int kept = step.kind == StepKind::kKeepWhere ? 1 : 2;
      block.inputs[3 - kept] = block.inputs[1];
      block.inputs[kept] = std::exchange(block.inputs[0], {operand});
      elementwise.select(block);
    } else {
      block.inputs[1] = {operand};
      elementwise.binary(block, functionOf(step.kind));
    }
  }
}

void ScoreSteps::addToPadding(const RunContext& run, const Step& step,
                              const ScoreWindow& window) const {
  const int32_t* bounds = run.input<int32_t>(step.input) + window.queries.batch;
  const int64_t start = step.strides[0] != 0 ? bounds[step.strides[0]] : 0;
  const int64_t end = std::clamp<int64_t>(bounds[0] - window.firstKey, 0, window.keys);
  const int64_t begin = std::clamp<int64_t>(start - window.firstKey, 0, end);
  for (const KeyRange keys : {KeyRange{0, begin}, KeyRange{end, window.keys}}) {
    if (keys.begin < keys.end) {
      kernels_->elementwise.binary(overScores(window, keys, {&step.amount, 0, 0}),
                                   BinaryFunction::kAdd);
    }
  }
}

void ScoreSteps::hideKeysOutOfSight(const RunContext& run, const ScoreWindow& window,
                                    float hidden) const {
  const QueryBlock& queries = window.queries;
  const auto [position, keys] = sequenceOf(run, queries.batch);
  // In the block's own numbering, query i stands at key `first + i`.
  const int64_t first = position + queries.first - window.firstKey;
  const int64_t unpadded = keys - window.firstKey;
  // The last query sees the fewest earlier keys, and the first the fewest later ones.
  const int64_t seenFrom =
      std::clamp<int64_t>(first + queries.count - 1 - reachBefore_, 0, window.keys);
  const int64_t seenUntil = std::max(seenFrom, std::min(first + reachAfter_ + 1, unpadded));
  for (const KeyRange unseen : {KeyRange{0, seenFrom}, KeyRange{seenUntil, window.keys}}) {
    for (int64_t key = unseen.begin; key < unseen.end; ++key) {
      // The queries from `early` up to `late` see this key.
      const int64_t early = std::clamp<int64_t>(key - first - reachAfter_, 0, queries.count);
      const int64_t late =
          key < unpadded ? std::clamp<int64_t>(key - first + reachBefore_ + 1, 0, queries.count)
                         : 0;
      for (int64_t head = 0; head < queries.heads; ++head) {
        float* scores = window.scores + key * window.width + head * queries.count;
        std::fill_n(scores, early, hidden);
        std::fill(scores + late, scores + queries.count, hidden);
      }
    }
  }
}

}  // namespace linnet::cpu
