#include "backend/cpu/fusions/attention/attention_masks.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/kernels/elementwise.h"

namespace linnet::cpu {
namespace {

using kernels::BinaryFunction;
using kernels::ElementBlock;
using kernels::ScoreBlock;

constexpr float kHiddenScore = -std::numeric_limits<float>::infinity();

int64_t reachOf(const Attributes& attributes, std::string_view window) {
  // More than any number of keys, and safe to add to a position.
  constexpr int64_t kEndless = std::numeric_limits<int64_t>::max() / 2;
  const int64_t size = attributes.integer(window, -1);
  return size < 0 ? kEndless : std::min(size, kEndless);
}

/// An operation in place on the first `keys` scores of each row, with them as its first input.
ElementBlock overScores(const ScoreBlock& block, int64_t keys, ElementBlock::Input second) {
  return {.inputs = {{block.scores, block.scoreStride}, second},
          .output = block.scores,
          .outputStride = block.scoreStride,
          .rows = block.rows,
          .columns = keys};
}

}  // namespace

AttentionMasks::AttentionMasks(const Context& context, const Dims& scores, int64_t headSize)
    : kernels_(&context.kernels()),
      scale_(context.attributes().real(
          "scale", 1 / std::sqrt(static_cast<float>(std::max<int64_t>(headSize, 1))))),
      softcap_(context.attributes().real("softcap", 0)),
      fill_(context.attributes().real("fill", kHiddenScore)),
      keepsWhere_(context.attributes().flag("keep_where", true)),
      scores_(scores),
      reachBefore_(reachOf(context.attributes(), "left_window_size")),
      reachAfter_(context.attributes().flag("is_causal")
                      ? 0
                      : reachOf(context.attributes(), "right_window_size")),
      maskedKeys_(scores[3]) {
  const auto stridesOf = [&](int index) {
    if (!context.hasInput(index)) {
      return Dims();
    }
    const Dims& mask = context.input(index).dims;
    Dims covered = scores;
    if (context.attributes().flag("short_masks") && !mask.empty() && mask.back() != 1) {
      maskedKeys_ = covered[3] = mask.back();
    }
    return broadcastStrides(mask, covered);
  };
  biasStrides_ = stridesOf(FusedAttentionInput::kBias);
  selectorStrides_ = stridesOf(FusedAttentionInput::kSelector);
  if (context.hasInput(FusedAttentionInput::kPast)) {
    past_ = context.input(FusedAttentionInput::kPast).dims[2];
  }
}

void AttentionMasks::checkKeyCounts(const RunContext& run) const {
  const auto* counts = run.input<int64_t>(FusedAttentionInput::kKeyCounts);
  for (int64_t batch = 0; counts != nullptr && batch < scores_[0]; ++batch) {
    if (counts[batch] < 0 || counts[batch] > scores_[3]) {
      fail(ErrorCode::kBadInput, "nonpad_kv_seqlen has the entry ", counts[batch],
           "; expected 0 to ", scores_[3]);
    }
  }
}

KeyRange AttentionMasks::visibleKeys(const RunContext& run, int64_t batch, int64_t query) const {
  int64_t position = past_ + query;
  int64_t keys = maskedKeys_;
  if (const auto* counts = run.input<int64_t>(FusedAttentionInput::kKeyCounts)) {
    position += counts[batch] - scores_[2];
    keys = std::min(keys, counts[batch]);
  }
  return {std::max<int64_t>(position - reachBefore_, 0),
          std::min(position + reachAfter_ + 1, keys)};
}

bool AttentionMasks::biasHidesAll(const RunContext& run, const QueryBlock& queries,
                                  int64_t row) const {
  const auto* bias = run.input<float>(FusedAttentionInput::kBias);
  if (bias == nullptr) {
    return false;
  }
  bias += queries.offset(biasStrides_) + row * biasStrides_[2];
  const KeyRange visible = visibleKeys(run, queries.batch, queries.first + row);
  for (int64_t key = visible.begin; key < visible.end; ++key) {
    if (bias[key * biasStrides_[3]] != kHiddenScore) {
      return false;
    }
  }
  return true;
}

void AttentionMasks::apply(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
                           ScoreBlock& block, AttentionStage stage, bool complete) const {
  const kernels::ElementwiseKernels& elementwise = kernels_->elementwise;
  const auto multiplyBy = [&](float factor) {
    elementwise.binary(overScores(block, block.keys, {&factor, 0, 0}), BinaryFunction::kMultiply);
  };
  const bool capped = softcap_ > 0 && stage >= AttentionStage::kCapped;
  const bool biased = !biasStrides_.empty();
  // The softmax kernel can scale and add a bias as it reads the scores, which saves a pass over
  // them. That is right only if nothing must come between the two.
  if (!complete && !capped && scale_ > 0 && selectorStrides_.empty() &&
      (!biased || biasStrides_[3] == 1)) {
    block.scale = scale_;
    if (biased) {
      block.bias =
          run.input<float>(FusedAttentionInput::kBias) + queries.offset(biasStrides_) + firstKey;
      block.biasStride = biasStrides_[2];
    }
  } else {
    multiplyBy(capped ? scale_ / softcap_ : scale_);
    if (capped) {
      for (int64_t row = 0; row < block.rows; ++row) {
        float* scores = block.scores + row * block.scoreStride;
        elementwise.activate(scores, scores, block.keys, {.kind = Activation::Kind::kTanh});
      }
      multiplyBy(softcap_);
    }
    if (stage < AttentionStage::kMasked) {
      return;
    }
    applyInputs(run, queries, firstKey, block);
  }

  hideKeysOutOfSight(run, queries, firstKey, block);
}

void AttentionMasks::hideKeysOutOfSight(const RunContext& run, const QueryBlock& queries,
                                        int64_t firstKey, const ScoreBlock& block) const {
  const auto visibleTo = [&](int64_t row) {
    const KeyRange keys = visibleKeys(run, queries.batch, queries.first + row);
    return KeyRange{std::clamp<int64_t>(keys.begin - firstKey, 0, block.keys),
                    std::clamp<int64_t>(keys.end - firstKey, 0, block.keys)};
  };
  // The first query sees the fewest later keys, and the last the fewest earlier ones.
  if (visibleTo(0).end == block.keys && visibleTo(block.rows - 1).begin == 0) {
    return;
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    const KeyRange visible = visibleTo(row);
    float* scores = block.scores + row * block.scoreStride;
    std::fill_n(scores, visible.begin, kHiddenScore);
    std::fill(scores + visible.end, scores + block.keys, kHiddenScore);
  }
}

void AttentionMasks::applyInputs(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
                                 const ScoreBlock& block) const {
  const int64_t keys = std::min(block.keys, maskedKeys_ - firstKey);
  if (keys <= 0) {
    return;
  }
  const auto within = [&](const auto* mask, const Dims& strides) {
    return ElementBlock::Input{mask + queries.offset(strides) + firstKey * strides[3], strides[2],
                               strides[3]};
  };
  if (const auto* selector = run.input<bool>(FusedAttentionInput::kSelector)) {
    ElementBlock choice = overScores(block, keys, {});
    choice.inputs[keepsWhere_ ? 1 : 2] = choice.inputs[0];
    choice.inputs[keepsWhere_ ? 2 : 1] = {&fill_, 0, 0};
    choice.inputs[0] = within(selector, selectorStrides_);
    kernels_->elementwise.select(choice);
  }
  if (const auto* bias = run.input<float>(FusedAttentionInput::kBias)) {
    kernels_->elementwise.binary(overScores(block, keys, within(bias, biasStrides_)),
                                 BinaryFunction::kAdd);
  }
}

}  // namespace linnet::cpu
