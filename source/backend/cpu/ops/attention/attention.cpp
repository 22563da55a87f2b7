/// The execution of FusedAttention, and so of every form of attention.
///
/// One item of work is a block of queries. It meets the keys a block at a time, so its scores never
/// leave the first-level cache, and it keeps a running softmax, as FlashAttention does. Keys and
/// values are read where they lie: kernels/attention.h says how. Where there are few queries, as
/// when decoding, a block takes them from all the heads that share their keys, and reads those
/// once. That leaves too few items for the threads, so many keys are then cut into parts too: see
/// key_parts.h.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/copy.h"
#include "backend/cpu/ops/attention/attention_scores.h"
#include "backend/cpu/ops/attention/head_tensor.h"
#include "backend/cpu/ops/attention/key_parts.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::kWideBlockVectors;

/// On AVX-512 the scores of this many keys take half of a first-level cache of 48 KB.
constexpr int64_t kBlockKeys = 128;
static_assert(kBlockKeys % kernels::kScoreKeysPadding == 0);

constexpr int64_t kNarrowBlockKeys = 2 * kBlockKeys;

/// A number for each query of a block, on the widest vectors.
using PerQuery = std::array<float, size_t{kWideBlockVectors} * 16>;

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
  /// One item of work, and its softmax so far.
  struct Item {
    QueryBlock queries;
    int64_t keyHead;
    int64_t part;
    bool endsGroup;
    int worker;
    PerQuery maxima;
    PerQuery sums;
    PerQuery corrections;
    PerQuery reciprocals;  ///< Of the final sums.

    kernels::RunningSoftmax softmax(bool isLast) {
      return {maxima.data(), sums.data(), corrections.data(),
              isLast ? reciprocals.data() : nullptr};
    }
  };

  /// Calls `body(item)` for each, with `parts` for each block of queries.
  void forEachItem(const RunContext& run, Loop loop, int64_t parts,
                   FunctionRef<void(Item&)> body) const;

  /// Those that some query of the block sees.
  KeyRange keysOf(const RunContext& run, const QueryBlock& queries) const;

  void attend(const RunContext& run, Item& item) const;
  void joinParts(const RunContext& run, Item& item) const;
  ScoreWindow computeScores(const RunContext& run, const Item& item, int64_t firstKey,
                            int64_t endKey, AttentionStage stage, float hidden) const;
  void startSoftmax(const RunContext& run, Item& item) const;
  void showScores(const RunContext& run, Item item) const;
  void clearHiddenRows(const RunContext& run, const Item& item, bool sawKeys) const;

  /// Copies `size` elements of each query between a tensor and a block, whichever way `gathers`
  /// says. The block has them [element][query] if it is `transposed`.
  void copyRows(const QueryBlock& queries, const Dims& strides, int64_t size, bool transposed,
                bool gathers, const float* source, float* target) const;

  bool isWide(const QueryBlock& queries) const { return queries.width >= kernels_->lanes; }

  /// A narrow block has at most half a vector of queries, so it has room for more keys.
  int64_t keysAtOnce(const QueryBlock& queries) const {
    return isWide(queries) ? kBlockKeys : kNarrowBlockKeys;
  }

  const kernels::Kernels* kernels_;
  HeadTensor query_;
  HeadTensor key_;
  HeadTensor value_;
  Dims shape_;  ///< [batch, heads, queries, keys]
  Dims outputStrides_;
  int64_t group_;
  QueryBlocking blocking_;
  ScoreSteps steps_;
  PerQuery scales_{};
  PerQuery ones_{};
  AttentionStage shownStage_;
  float shownHidden_;
  bool zeroesHiddenRows_;
  bool zeroesNanRows_;
  KeyParts parts_;

  Scratch<float> queries_;
  Scratch<float> scores_;
  Scratch<float> outputs_;
  Scratch<float> widened_;  ///< A block of float16 keys or values.
};

AttentionTask::AttentionTask(Context& context)
    : kernels_(&context.kernels()),
      query_(context, FusedAttentionInput::kQuery),
      key_(context, FusedAttentionInput::kKey),
      value_(context, FusedAttentionInput::kValue),
      shape_(scoreShape(context, value_.dims[2])),
      outputStrides_(byHead(denseStrides(context.output(0).dims), context.attributes())),
      group_(
          std::max<int64_t>(shape_[1] / std::max({key_.dims[1], value_.dims[1], int64_t{1}}), 1)),
      blocking_(group_, shape_[2], kernels_->lanes),
      steps_(context, shape_, kBlockKeys * kWideBlockVectors * kernels_->lanes),
      shownStage_(
          static_cast<AttentionStage>(context.attributes().integer("qk_matmul_output_mode", 0))),
      shownHidden_(context.attributes().real("shown_hidden", kHiddenScore)),
      zeroesHiddenRows_(context.attributes().flag("zero_hidden_rows")),
      zeroesNanRows_(context.attributes().flag("zero_nan_rows")),
      parts_(context, shape_, value_.dims[3], shape_[1] / group_ * blocking_.count()) {
  scales_.fill(attentionScale(context.attributes(), key_.dims[3]));
  ones_.fill(1);
  const int64_t width = blocking_.mostWidth();
  queries_ = context.workerScratch<float>(checkedMultiply(key_.dims[3], width));
  scores_ = context.workerScratch<float>(kBlockKeys * kWideBlockVectors * kernels_->lanes);
  outputs_ = context.workerScratch<float>(
      checkedMultiply(roundUp(value_.dims[3], kernels::kOutputElementsPadding), width));

  if (key_.areHalves || value_.areHalves) {
    widened_ = context.workerScratch<float>(
        checkedMultiply(kNarrowBlockKeys, std::max(key_.dims[3], value_.dims[3])));
  }
  context.describe(group_ * shape_[2] > kernels_->lanes / 2 ? "blocked" : "streamed",
                   2 * static_cast<double>(elementCount(shape_, 0, 3)) *
                       static_cast<double>(std::max<int64_t>(shape_[3], 1)) *
                       static_cast<double>(key_.dims[3] + value_.dims[3]));
}

void AttentionTask::operator()(const RunContext& run) const {
  // A cache may hold far fewer keys than it has room for.
  const int64_t keys = steps_.mostKeys(run);
  const int64_t parts = parts_.count(keys);
  const double elements = static_cast<double>(std::max<int64_t>(keys / parts, 1)) *
                          static_cast<double>(key_.dims[3] + value_.dims[3]) /
                          static_cast<double>(std::max<int64_t>(blocking_.count(), 1));
  const auto rows = static_cast<double>(group_ * shape_[2]);
  forEachItem(run, {.flopsPerItem = 2 * elements * rows, .bytesPerItem = sizeof(float) * elements},
              parts, [&](Item& item) { attend(run, item); });
  if (parts > 1) {
    const double floats = rows * static_cast<double>(parts * value_.dims[3]);
    forEachItem(run, {.flopsPerItem = 2 * floats}, 1, [&](Item& item) { joinParts(run, item); });
  }
}

void AttentionTask::forEachItem(const RunContext& run, Loop loop, int64_t parts,
                                FunctionRef<void(Item&)> body) const {
  // Blocks that read the same keys are neighbours.
  const Dims items{shape_[0], shape_[1] / group_, parts, blocking_.count()};
  loop.count = elementCount(items);
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    Dims place = unflatten(begin, items);
    Item item{};
    item.worker = worker;
    for (int64_t index = begin; index < end; ++index, advance(place, items)) {
      item.keyHead = place[1];
      item.part = place[2];
      item.endsGroup = place[3] + 1 == items[3];
      item.queries = blocking_.block(place[3]);
      item.queries.batch = place[0];
      item.queries.firstHead += item.keyHead * group_;
      body(item);
    }
  });
}

KeyRange AttentionTask::keysOf(const RunContext& run, const QueryBlock& queries) const {
  return {steps_.visibleKeys(run, queries.batch, queries.first).begin,
          steps_.visibleKeys(run, queries.batch, queries.first + queries.count - 1).end};
}

void AttentionTask::attend(const RunContext& run, Item& item) const {
  const QueryBlock& queries = item.queries;
  const KeyRange seen = keysOf(run, queries);
  const int64_t parts = parts_.count(seen.end - seen.begin);
  if (item.part >= parts) {
    return;
  }
  float* outputs = run.scratch(outputs_, item.worker);
  copyRows(queries, query_.strides, query_.dims[3], isWide(queries), true,
           static_cast<const float*>(query_.rowAt(run, 0, 0, 0)),
           run.scratch(queries_, item.worker));
  startSoftmax(run, item);

  const auto [begin, end] = KeyParts::keysOf(seen, item.part, parts);
  const bool endsHead = item.endsGroup && item.part + 1 == parts;
  const int64_t nextBegin = !item.endsGroup ? begin : endsHead ? seen.begin : end;
  CancelPoll poll(run.workers());
  const int64_t blockKeys = keysAtOnce(queries);
  for (int64_t firstKey = begin; firstKey < end; firstKey += blockKeys) {
    poll.step(blockKeys);
    const ScoreWindow window =
        computeScores(run, item, firstKey, end, AttentionStage::kMasked, kHiddenScore);
    const bool isLast = firstKey + blockKeys >= end;
    const bool isFinal = isLast && parts == 1;
    const int64_t nextKey = isLast ? nextBegin : firstKey + blockKeys;
    kernels_->attention.weighScores(window, item.softmax(isFinal));
    kernels_->attention.multiplyValues(
        window, value_.rows(run, window, item.keyHead, run.scratch(widened_, item.worker)),
        {isFinal ? item.reciprocals.data() : ones_.data(),
         firstKey > begin ? item.corrections.data() : nullptr},
        outputs,
        key_.upcoming(run, queries.batch, item.keyHead + (isLast && endsHead ? 1 : 0), nextKey,
                      std::min(seen.end - nextKey, blockKeys)));
  }
  if (parts > 1) {
    copyRows(queries, parts_.strides(), value_.dims[3], isWide(queries), false, outputs,
             parts_.outputs(run, item.part));
    parts_.keepSoftmax(run, queries, item.part, item.softmax(false));
    return;
  }
  copyRows(queries, outputStrides_, value_.dims[3], isWide(queries), false, outputs,
           run.output<float>(0));
  if (run.output(1) != nullptr) {
    showScores(run, item);
  }
  clearHiddenRows(run, item, begin < end);
}

void AttentionTask::joinParts(const RunContext& run, Item& item) const {
  const KeyRange seen = keysOf(run, item.queries);
  if (const int64_t parts = parts_.count(seen.end - seen.begin); parts > 1) {
    parts_.join(run, item.queries, parts, outputStrides_, item.sums.data());
    clearHiddenRows(run, item, true);
  }
}

ScoreWindow AttentionTask::computeScores(const RunContext& run, const Item& item, int64_t firstKey,
                                         int64_t endKey, AttentionStage stage, float hidden) const {
  const ScoreWindow window{
      {run.scratch(scores_, item.worker), std::min(keysAtOnce(item.queries), endKey - firstKey),
       item.queries.width},
      item.queries,
      firstKey,
      item.worker};
  const bool started = stage >= AttentionStage::kMasked && steps_.startWithBias(run, window);
  kernels_->attention.multiplyKeys(
      window, run.scratch(queries_, item.worker),
      key_.rows(run, window, item.keyHead, run.scratch(widened_, item.worker)),
      {scales_.data(), started ? ones_.data() : nullptr},
      value_.upcoming(run, item.queries.batch, item.keyHead, firstKey, window.keys));
  steps_.finish(run, window, started, stage, hidden);
  return window;
}

/// A sink is a first key, of weight 1 unless it is hidden.
void AttentionTask::startSoftmax(const RunContext& run, Item& item) const {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const QueryBlock& queries = item.queries;
  item.maxima.fill(kLowest);
  item.sums.fill(0);
  const auto* sinks = item.part == 0 ? run.input<float>(FusedAttentionInput::kSinks) : nullptr;
  for (int64_t lane = 0; sinks != nullptr && lane < std::ssize(item.sums); ++lane) {
    const int64_t head = std::min(lane % queries.width / queries.count, queries.heads - 1);
    const float sink = sinks[queries.firstHead + head];
    item.maxima[lane] = sink > kLowest ? sink : kLowest;
    item.sums[lane] = std::exp(sink - item.maxima[lane]);
  }
}

/// Where every key is hidden the sum is 0, or NaN if the bias met an infinite score. Such a row is
/// NaN by now, as that of a Softmax would be.
void AttentionTask::clearHiddenRows(const RunContext& run, const Item& item, bool sawKeys) const {
  const QueryBlock& queries = item.queries;
  for (int64_t row = 0; row < queries.heads * queries.count; ++row) {
    if (item.sums[row] > 0 && sawKeys) [[likely]] {
      continue;
    }
    const int64_t head = row / queries.count;
    const int64_t query = row % queries.count;
    const auto clear = [&](int output, const Dims& strides, int64_t size) {
      std::fill_n(run.output<float>(output) + queries.offset(strides, head) + query * strides[2],
                  size, 0.0F);
    };
    if (zeroesNanRows_ || !sawKeys ||
        (zeroesHiddenRows_ &&
         (item.sums[row] == 0 || steps_.biasHidesAll(run, queries, head, query)))) {
      clear(0, outputStrides_, value_.dims[3]);
      if (run.output(1) != nullptr && shownStage_ == AttentionStage::kWeights) {
        clear(1, denseStrides(shape_), shape_[3]);
      }
    }
  }
}

/// Computes the scores again. The maxima are final by now, so the weights are too.
void AttentionTask::showScores(const RunContext& run, Item item) const {
  const bool weighs = shownStage_ == AttentionStage::kWeights;
  const QueryBlock& queries = item.queries;
  CancelPoll poll(run.workers());
  for (int64_t firstKey = 0; firstKey < shape_[3]; firstKey += keysAtOnce(queries)) {
    poll.step(keysAtOnce(queries));
    const ScoreWindow window = computeScores(run, item, firstKey, shape_[3], shownStage_,
                                             weighs ? kHiddenScore : shownHidden_);
    if (weighs) {
      kernels_->attention.weighScores(window, item.softmax(false));
      for (int64_t key = 0; key < window.keys; ++key) {
        for (int64_t row = 0; row < window.width; ++row) {
          window.scores[key * window.width + row] *= item.reciprocals[row];
        }
      }
    }
    copyRows(queries, denseStrides(shape_), window.keys, true, false, window.scores,
             run.output<float>(1) + firstKey);
  }
}

void AttentionTask::copyRows(const QueryBlock& queries, const Dims& strides, int64_t size,
                             bool transposed, bool gathers, const float* source,
                             float* target) const {
  constexpr int64_t kBytes = sizeof(float);
  const int64_t rowStride = transposed ? 1 : size;
  const int64_t elementStride = transposed ? queries.width : 1;
  kernels::CopyBlock block{.planes = {},
                           .rows = {queries.count, strides[2] * kBytes, rowStride * kBytes},
                           .columns = {size, kBytes, elementStride * kBytes},
                           .elementBytes = kBytes};
  if (!gathers) {
    std::swap(block.rows.sourceStride, block.rows.targetStride);
    std::swap(block.columns.sourceStride, block.columns.targetStride);
  } else if (transposed) {
    std::swap(block.rows, block.columns);
  }
  const kernels::CopyKernel copy =
      transposed ? transposerFor(*kernels_, block) : kernels_->copy.contiguous;
  for (int64_t head = 0; size > 0 && head < queries.heads; ++head) {
    const int64_t inTensor = queries.offset(strides, head);
    const int64_t inBlock = head * queries.count * rowStride;
    copy(block, reinterpret_cast<const std::byte*>(source + (gathers ? inTensor : inBlock)),
         reinterpret_cast<std::byte*>(target + (gathers ? inBlock : inTensor)));
  }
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
