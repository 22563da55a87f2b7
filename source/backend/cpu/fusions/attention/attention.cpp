/// FusedAttention. One item of work is a block of queries of one head. It meets the keys a block at
/// a time, so its scores never leave the cache, and divides by the sum of its weights at the end.

#include <algorithm>
#include <array>
#include <bitset>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/attention_masks.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/kernels/reduce.h"
#include "backend/cpu/product/multiplier.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// The queries of a block fill whole GEMM tiles of 4, 6 or 8 rows. With this many keys its scores
/// take half of a first-level cache of 48 KB.
constexpr int64_t kBlockQueries = 24;
constexpr int64_t kBlockKeys = 256;

/// Up to this many queries, as when decoding a token, packing costs more than it saves.
constexpr int64_t kFewQueries = 2;

/// Q, K or V, with sizes and strides as [batch, heads, tokens, size].
struct HeadTensor {
  HeadTensor(const Context& context, int input) : index(input) {
    const Dims& tensor = context.input(input).dims;
    const HeadView view = HeadView::of(context.attributes(), input, toSymbolic(tensor));
    dims = toConcrete(view.shapeIn(toSymbolic(tensor))).value_or(Dims());
    strides = view.stridesIn(tensor);
    firstColumn = view.firstColumn;
  }

  const float* at(const RunContext& run, const QueryBlock& place) const {
    return run.input<float>(index) + firstColumn + place.offset(strides);
  }

  int index;
  Dims dims;
  Dims strides;
  int64_t firstColumn = 0;
};

/// The sizes or strides of the output, in the order [batch, heads, queries, size].
Dims byHead(const Dims& stored, const Attributes& attributes) {
  const Dims order = attendedOrder(attributes);
  Dims result = stored;
  for (int axis = 0; axis < order.size(); ++axis) {
    result[order[axis]] = stored[axis];
  }
  return result;
}

Dims scoreShape(const Context& context, int64_t keys) {
  Dims shape = byHead(context.output(0).dims, context.attributes());
  shape[3] = keys;
  return shape;
}

class AttentionTask {
 public:
  explicit AttentionTask(Context& context);

  void operator()(const RunContext& run) const;

 private:
  /// What one worker reads and writes for one head.
  struct Head {
    const float* keys;
    const float* values;
    std::byte* packedKeys;
    std::byte* packedValues;
    float* scores;
    int worker;
  };

  /// The queries of a block whose weights are all zero.
  using ZeroRows = std::bitset<kBlockQueries>;

  Head prepareHead(const RunContext& run, const QueryBlock& queries, int worker) const;
  ZeroRows attend(const RunContext& run, const QueryBlock& queries, const Head& head) const;
  void showScores(const RunContext& run, const QueryBlock& queries, const Head& head,
                  ZeroRows zeroRows) const;
  kernels::ScoreBlock multiplyKeys(const RunContext& run, const QueryBlock& queries,
                                   const Head& head, int64_t firstKey, int64_t endKey) const;
  void addValues(const RunContext& run, const kernels::ScoreBlock& weights, const Head& head,
                 int64_t firstKey, float* output) const;

  const kernels::Kernels* kernels_;
  HeadTensor query_;
  HeadTensor key_;
  HeadTensor value_;
  Dims shape_;  ///< [batch, heads, queries, keys]
  Dims outputStrides_;
  AttentionMasks masks_;
  AttentionStage shownStage_;
  bool zeroesHiddenRows_;
  bool zeroesNanRows_;

  bool packsKeys_;
  bool packsValues_;
  Multiplier byKeys_;
  Multiplier byValues_;
  int64_t blockKeys_;
  int64_t blocksPerHead_;
  Loop loop_;

  Scratch<std::byte> packedKeys_;
  Scratch<std::byte> packedValues_;
  Scratch<float> scores_;
  Scratch<int64_t> packedHead_;  ///< Which head a worker has packed.
};

AttentionTask::AttentionTask(Context& context)
    : kernels_(&context.kernels()),
      query_(context, FusedAttentionInput::kQuery),
      key_(context, FusedAttentionInput::kKey),
      value_(context, FusedAttentionInput::kValue),
      shape_(scoreShape(context, value_.dims[2])),
      outputStrides_(byHead(denseStrides(context.output(0).dims), context.attributes())),
      masks_(context, shape_, key_.dims[3]),
      shownStage_(
          static_cast<AttentionStage>(context.attributes().integer("qk_matmul_output_mode", 0))),
      zeroesHiddenRows_(context.attributes().flag("zero_hidden_rows")),
      zeroesNanRows_(context.attributes().flag("zero_nan_rows")),
      packsKeys_(shape_[2] > kFewQueries),
      packsValues_(packsKeys_ || value_.dims[3] % kernels_->lanes != 0),
      blocksPerHead_(ceilDivide(shape_[2], kBlockQueries)) {
  const PanelLayout keyPanels(context.settings(), {.depth = key_.dims[3]}, shape_[3]);
  PanelLayout valuePanels(context.settings(), {.depth = shape_[3]}, value_.dims[3]);
  if (!packsValues_) {
    valuePanels.readUnpacked(value_.strides[2]);
  }
  byKeys_ = Multiplier(context, {keyPanels});
  byValues_ = Multiplier(context, {valuePanels});
  const int64_t keys = std::max<int64_t>(shape_[3], 1);
  blockKeys_ = roundUp(ceilDivide(keys, ceilDivide(keys, kBlockKeys)), keyPanels.panelWidth());
  packedKeys_ = context.workerScratch<std::byte>(packsKeys_ ? keyPanels.bytes() : 0);
  packedValues_ = context.workerScratch<std::byte>(valuePanels.bytes());
  scores_ = context.workerScratch<float>(kBlockQueries * blockKeys_);
  packedHead_ = context.workerScratch<int64_t>(1);

  const double headFloats =
      static_cast<double>(keys) * static_cast<double>(key_.dims[3] + value_.dims[3]);
  loop_ = {.count = checkedMultiply(elementCount(shape_, 0, 2), blocksPerHead_),
           .flopsPerItem = 2 * headFloats * static_cast<double>(std::min(shape_[2], kBlockQueries)),
           .bytesPerItem = sizeof(float) * headFloats /
                           static_cast<double>(std::max<int64_t>(blocksPerHead_, 1))};
  context.describe(packsKeys_ ? "blocked" : "streamed",
                   2 * headFloats * static_cast<double>(elementCount(shape_, 0, 3)));
}

void AttentionTask::operator()(const RunContext& run) const {
  masks_.checkKeyCounts(run);
  for (int worker = 0; worker < run.workers().count(); ++worker) {
    *run.scratch(packedHead_, worker) = -1;
  }
  run.parallelFor(loop_, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t index = item / blocksPerHead_;
      const int64_t first = item % blocksPerHead_ * kBlockQueries;
      const QueryBlock queries{index / shape_[1], index % shape_[1], first,
                               std::min(kBlockQueries, shape_[2] - first)};
      const Head head = prepareHead(run, queries, worker);
      const ZeroRows zeroRows = attend(run, queries, head);
      if (run.output(1) != nullptr) {
        showScores(run, queries, head, zeroRows);
      }
    }
  });
}

AttentionTask::Head AttentionTask::prepareHead(const RunContext& run, const QueryBlock& queries,
                                               int worker) const {
  const QueryBlock shared{queries.batch, queries.head / (shape_[1] / key_.dims[1])};
  const Head head{key_.at(run, shared),
                  value_.at(run, shared),
                  run.scratch(packedKeys_, worker),
                  run.scratch(packedValues_, worker),
                  run.scratch(scores_, worker),
                  worker};
  const int64_t number = shared.batch * key_.dims[1] + shared.head;
  if (std::exchange(*run.scratch(packedHead_, worker), number) != number) {
    if (packsKeys_) {
      byKeys_.layout().pack(
          {{.data = head.keys, .depthStride = 1, .columnStride = key_.strides[2]}},
          head.packedKeys);
    }
    if (packsValues_) {
      byValues_.layout().pack(
          {{.data = head.values, .depthStride = value_.strides[2], .columnStride = 1}},
          head.packedValues);
    }
  }
  return head;
}

AttentionTask::ZeroRows AttentionTask::attend(const RunContext& run, const QueryBlock& queries,
                                              const Head& head) const {
  const kernels::AttentionKernels& attention = kernels_->attention;
  const int64_t size = value_.dims[3];
  const int64_t stride = outputStrides_[2];
  float* output = run.output<float>(0) + queries.offset(outputStrides_);
  std::array<float, kBlockQueries> maxima{};
  std::array<float, kBlockQueries> sums{};
  std::array<float, kBlockQueries> factors{};

  // Keys that no query of the block sees are skipped, by whole panels at the start.
  const int64_t panelWidth = byKeys_.layout().panelWidth();
  const int64_t start =
      masks_.visibleKeys(run, queries.batch, queries.first).begin / panelWidth * panelWidth;
  const int64_t keys =
      masks_.visibleKeys(run, queries.batch, queries.first + queries.count - 1).end;
  CancelPoll poll(run.workers());
  for (int64_t firstKey = start; firstKey < keys; firstKey += blockKeys_) {
    poll.step(blockKeys_);
    kernels::ScoreBlock block = multiplyKeys(run, queries, head, firstKey, keys);
    masks_.apply(run, queries, firstKey, block, AttentionStage::kMasked, false);
    block.maxima = maxima.data();
    block.sums = sums.data();
    block.corrections = firstKey > start ? factors.data() : nullptr;
    attention.weighScores(block);
    if (firstKey > start) {
      attention.scaleRows(output, stride, queries.count, size, factors.data());
    }
    addValues(run, block, head, firstKey, output);
  }

  // Where every key is hidden the sum is 0, or NaN if the bias met an infinite score. Unless such a
  // row is to be zero, it becomes NaN as that of a Softmax would.
  ZeroRows zeroRows;
  for (int64_t row = 0; row < queries.count; ++row) {
    factors[row] = 1 / sums[row];
    if (!(sums[row] > 0)) [[unlikely]] {
      std::fill_n(output + row * stride, size, 0.0F);
      zeroRows[row] =
          zeroesNanRows_ || shape_[3] == 0 ||
          (zeroesHiddenRows_ && (sums[row] == 0 || masks_.biasHidesAll(run, queries, row)));
      factors[row] = zeroRows[row] ? 0 : factors[row];
    }
  }
  attention.scaleRows(output, stride, queries.count, size, factors.data());
  return zeroRows;
}

void AttentionTask::showScores(const RunContext& run, const QueryBlock& queries, const Head& head,
                               ZeroRows zeroRows) const {
  const int64_t keys = shape_[3];
  float* shown = run.output<float>(1) + queries.offset(denseStrides(shape_));
  CancelPoll poll(run.workers());
  for (int64_t firstKey = 0; firstKey < keys; firstKey += blockKeys_) {
    poll.step(blockKeys_);
    kernels::ScoreBlock block = multiplyKeys(run, queries, head, firstKey, keys);
    masks_.apply(run, queries, firstKey, block, shownStage_, true);
    for (int64_t row = 0; row < block.rows; ++row) {
      std::copy_n(block.scores + row * block.scoreStride, block.keys,
                  shown + row * keys + firstKey);
    }
  }
  if (shownStage_ == AttentionStage::kWeights && keys > 0) {
    kernels_->reduce.softmax(shown, shown, queries.count, keys);
    for (int64_t row = 0; row < queries.count; ++row) {
      std::fill_n(shown + row * keys, zeroRows[row] ? keys : 0, 0.0F);
    }
  }
}

kernels::ScoreBlock AttentionTask::multiplyKeys(const RunContext& run, const QueryBlock& queries,
                                                const Head& head, int64_t firstKey,
                                                int64_t endKey) const {
  const kernels::ScoreBlock block{.scores = head.scores,
                                  .scoreStride = blockKeys_,
                                  .rows = queries.count,
                                  .keys = std::min(blockKeys_, endKey - firstKey)};
  const float* query = query_.at(run, queries);
  if (!packsKeys_) {
    for (int64_t row = 0; row < block.rows; ++row) {
      kernels_->attention.dotRows(head.keys + firstKey * key_.strides[2], key_.strides[2],
                                  block.keys, query_.dims[3], query + row * query_.strides[2],
                                  block.scores + row * block.scoreStride);
    }
    return block;
  }
  Product product{
      .left = {.data = query, .rowStride = query_.strides[2], .segmentLength = query_.dims[3]},
      .rows = block.rows,
      .weights = head.packedKeys,
      .epilogue = {.output = block.scores, .outputStride = block.scoreStride}};
  byKeys_.multiplyRange(run, product, {.firstColumn = firstKey, .endColumn = firstKey + block.keys},
                        head.worker);
  return block;
}

void AttentionTask::addValues(const RunContext& run, const kernels::ScoreBlock& weights,
                              const Head& head, int64_t firstKey, float* output) const {
  Product product{
      .left = {.data = weights.scores,
               .rowStride = weights.scoreStride,
               .segmentLength = weights.keys},
      .rows = weights.rows,
      .weights = packsValues_ ? head.packedValues : reinterpret_cast<const std::byte*>(head.values),
      .epilogue = {.output = output,
                   .outputStride = outputStrides_[2],
                   .addend = weights.corrections != nullptr ? output : nullptr,
                   .addendStride = outputStrides_[2]}};
  byValues_.multiplyRange(run, product, {.endColumn = value_.dims[3], .firstStep = firstKey},
                          head.worker);
}

Task planAttention(Context& context) {
  return AttentionTask(context);
}

}  // namespace

void addAttention(CreatorRegistry& registry) {
  registry.add(kFusedAttention,
               {.plan = planAttention, .types = {kFloat32}, .flushesDenormals = true});
}

}  // namespace linnet::cpu
