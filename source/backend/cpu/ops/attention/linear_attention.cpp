/// LinearAttention token by token. Each head carries a matrix of [key size, value size].

#include <algorithm>
#include <cmath>

#include "backend/cpu/creator_registry.h"
#include "ops/graph_builder.h"

namespace linnet::cpu {
namespace {

/// LinearAttention all in float32, where a file's state may be of another type than its other
/// inputs. It always has the second output, in which the state is kept.
constexpr std::string_view kFloatLinearAttention = "FloatLinearAttention";

std::vector<ValueId> lowerLinearAttention(const Node& node, GraphBuilder& builder) {
  const DataType type = builder.type(node.inputs[0]);
  const DataType stateType = node.input(3) == kNoValue ? type : builder.type(node.input(3));
  requireSupported(type != kFloat64 && stateType != kFloat64, "type float64 is not supported");
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    input = input == kNoValue ? kNoValue : builder.cast(input, kFloat32);
  }
  std::vector<ValueId> results = builder.addWithOutputs(
      node.output(2) != kNoValue ? 3 : 2, kFloatLinearAttention, inputs, node.attributes);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = builder.cast(results[index], index == 0 ? type : stateType);
  }
  results.resize(node.outputs.size());
  return results;
}

void addMultiple(const float* source, float factor, int64_t count, float* target) {
  for (int64_t index = 0; index < count; ++index) {
    target[index] += factor * source[index];
  }
}

class LinearAttentionTask {
 public:
  explicit LinearAttentionTask(Context& context)
      : tokens_(context.input(0).dims[1]),
        heads_(context.output(1).dims[1]),
        headsPerKey_(heads_ / context.attributes().integer("kv_num_heads")),
        queriesPerHead_(context.attributes().integer("q_num_heads") * headsPerKey_ / heads_),
        keySize_(context.output(1).dims[2]),
        valueSize_(context.input(2).dims[2] / heads_),
        decaysPerHead_(context.hasInput(kDecay) ? context.input(kDecay).dims[2] / heads_ : 0),
        sharesRate_(context.hasInput(kRate) && context.input(kRate).dims[2] == 1),
        scale_(context.attributes().real("scale", 0)),
        update_(context.workerScratch<float>(valueSize_)),
        loop_{.count = elementCount(Dims{context.input(0).dims[0], heads_}),
              .flopsPerItem =
                  24 * static_cast<double>(elementCount(Dims{tokens_, keySize_, valueSize_}))} {
    if (scale_ == 0) {
      scale_ = 1 / std::sqrt(static_cast<float>(keySize_));
    }
  }

  void operator()(const RunContext& run) const {
    const int64_t stateSize = keySize_ * valueSize_;
    run.parallelFor(loop_, [&](int64_t begin, int64_t end, int worker) {
      CancelPoll poll(run.workers());
      for (int64_t item = begin; item < end; ++item) {
        float* state = run.output<float>(1) + item * stateSize;
        if (const auto* past = run.input<float>(kPastState)) {
          std::copy_n(past + item * stateSize, stateSize, state);
        } else {
          std::fill_n(state, stateSize, 0.0F);
        }
        for (int64_t token = 0; token < tokens_; ++token) {
          const int64_t slot = (item / heads_ * tokens_ + token) * heads_ + item % heads_;
          absorb(run, slot, state, run.scratch(update_, worker));
          answer(run, slot, state);
          if (auto* trajectory = run.output<float>(2)) {
            std::copy_n(state, stateSize, trajectory + slot * stateSize);
          }
          poll.step(stateSize);
        }
      }
    });
  }

 private:
  static constexpr int kPastState = 3;
  static constexpr int kDecay = 4;
  static constexpr int kRate = 5;

  /// `slot` counts through [batch, tokens, heads].
  void absorb(const RunContext& run, int64_t slot, float* state, float* update) const {
    const float* key = run.input<float>(1) + slot / headsPerKey_ * keySize_;
    const auto* rates = run.input<float>(kRate);
    std::copy_n(run.input<float>(2) + slot * valueSize_, valueSize_, update);
    for (int64_t index = 0; index < keySize_; ++index) {
      float* row = state + index * valueSize_;
      if (decaysPerHead_ > 0) {
        const float kept =
            std::exp(run.input<float>(kDecay)[slot * decaysPerHead_ + index % decaysPerHead_]);
        std::transform(row, row + valueSize_, row, [&](float value) { return value * kept; });
      }
      if (rates != nullptr) {
        addMultiple(row, -key[index], valueSize_, update);
      }
    }
    const float rate = rates != nullptr ? rates[sharesRate_ ? slot / heads_ : slot] : 1;
    for (int64_t index = 0; index < keySize_; ++index) {
      addMultiple(update, rate * key[index], valueSize_, state + index * valueSize_);
    }
  }

  void answer(const RunContext& run, int64_t slot, const float* state) const {
    for (int64_t head = slot * queriesPerHead_; head < (slot + 1) * queriesPerHead_; ++head) {
      const float* query = run.input<float>(0) + head / headsPerKey_ * keySize_;
      float* output = run.output<float>(0) + head * valueSize_;
      std::fill_n(output, valueSize_, 0.0F);
      for (int64_t index = 0; index < keySize_; ++index) {
        addMultiple(state + index * valueSize_, scale_ * query[index], valueSize_, output);
      }
    }
  }

  int64_t tokens_;
  int64_t heads_;  ///< Of the values and the states.
  int64_t headsPerKey_;
  int64_t queriesPerHead_;
  int64_t keySize_;
  int64_t valueSize_;
  int64_t decaysPerHead_;
  bool sharesRate_;
  float scale_;
  Scratch<float> update_;
  Loop loop_;
};

Task planLinearAttention(Context& context) {
  return LinearAttentionTask(context);
}

}  // namespace

void addLinearAttention(CreatorRegistry& registry) {
  registry.lower("LinearAttention", lowerLinearAttention);
  registry.define(kFloatLinearAttention, builtinOperators().at("LinearAttention"));
  registry.add(kFloatLinearAttention,
               {.plan = planLinearAttention, .types = {kFloat32}, .flushesDenormals = true});
}

}  // namespace linnet::cpu
