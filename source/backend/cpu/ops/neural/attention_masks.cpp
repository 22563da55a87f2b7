#include "backend/cpu/ops/neural/attention_masks.h"

#include <cmath>
#include <limits>

#include "backend/cpu/kernels/elementwise.h"

namespace linnet::cpu {
namespace {

using kernels::BinaryFunction;
using kernels::ElementBlock;
using kernels::ScoreBlock;

constexpr float kHiddenScore = -std::numeric_limits<float>::infinity();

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
      causal_(context.attributes().flag("is_causal")),
      maskedKeys_(scores[3]) {
  const auto stridesOf = [&](int index) {
    if (!context.hasInput(index)) {
      return Dims();
    }
    const Dims& mask = context.input(index).dims;
    Dims covered = scores;
    if (context.attributes().flag("short_masks") && !mask.empty()) {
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

int64_t AttentionMasks::visibleKeys(const RunContext& run, int64_t batch, int64_t query) const {
  int64_t keys = causal_ ? std::min(maskedKeys_, past_ + query + 1) : maskedKeys_;
  if (const auto* counts = run.input<int64_t>(FusedAttentionInput::kKeyCounts)) {
    keys = std::clamp<int64_t>(counts[batch], 0, keys);
  }
  return keys;
}

void AttentionMasks::apply(const RunContext& run, const QueryBlock& queries, int64_t firstKey,
                           ScoreBlock& block, AttentionStage stage, bool complete) const {
  const kernels::ElementwiseKernels& elementwise = kernels_->elementwise;
  const auto multiplyBy = [&](float factor) {
    elementwise.binary(overScores(block, block.keys, {&factor, 0, 0}), BinaryFunction::kMultiply);
  };
  const bool capped = softcap_ > 0 && stage >= AttentionStage::kCapped;
  const bool biased = !biasStrides_.empty();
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

  // Each query sees at least as many keys as the one before.
  for (int64_t row = 0; row < block.rows; ++row) {
    const int64_t visible = visibleKeys(run, queries.batch, queries.first + row) - firstKey;
    if (visible >= block.keys) {
      break;
    }
    float* scores = block.scores + row * block.scoreStride;
    std::fill(scores + std::max<int64_t>(visible, 0), scores + block.keys, kHiddenScore);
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
