#include "backend/cpu/fusions/attention/kv_cache.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/fused_attention.h"
#include "backend/cpu/kernels/elementwise.h"
#include "ops/attention/attention.h"
#include "ops/microsoft/attention_operators.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

void cacheShapes(ShapeContext& context) {
  using Input = CacheInput;
  SymbolicShape shape =
      shapeByHead(context.attributes(), FusedAttentionInput::kKey, context.shape(Input::kFresh));
  const Dim past = context.hasInput(Input::kPast) ? context.shape(Input::kPast, 4)[2] : 0;
  requireShape(context, Input::kPast, {shape[0], shape[1], past, shape[3]}, "the past");
  checkEntryForEachSequence(context, Input::kCounts, shape[0]);
  checkEntryForEachSequence(context, Input::kFreshCounts, shape[0]);
  if (context.hasInput(Input::kLeastLength)) {
    requireOneElement(context, Input::kLeastLength);
    shape[2] =
        cacheCapacity(past, context.elements(Input::kLeastLength).value_or(unknownShape(1))[0]);
  } else {
    shape[2] = context.hasInput(Input::kCounts) ? past : past + shape[2];
  }
  context.setShape(0, shape);
}

void writeShapes(ShapeContext& context) {
  using Input = CacheInput;
  const SymbolicShape fresh =
      shapeByHead(context.attributes(), FusedAttentionInput::kKey, context.shape(Input::kFresh));
  const Dim capacity =
      context.elements(Input::kLongestPast).value_or(unknownShape(1))[0] + fresh[2];
  requireShape(context, Input::kPast, {fresh[0], fresh[1], capacity, fresh[3]}, "the cache");
  checkEntryForEachSequence(context, Input::kCounts, fresh[0]);
  checkEntryForEachSequence(context, Input::kFreshCounts, fresh[0]);
  context.setShape(0, {0});
}

/// Where the new tokens of each sequence are, and where in a cache they go.
class FreshTokens {
 public:
  struct Span {
    int64_t first;
    int64_t count;
  };

  explicit FreshTokens(const Context& context)
      : countStride_(strideAlongBatch(context, CacheInput::kCounts)),
        freshCountStride_(strideAlongBatch(context, CacheInput::kFreshCounts)) {
    const Dims& fresh = context.input(CacheInput::kFresh).dims;
    strides_ = HeadView::of(context.attributes(), FusedAttentionInput::kKey, toSymbolic(fresh))
                   .stridesIn(fresh);
    count_ = fresh[fresh.size() - 2];
  }

  int64_t count() const { return count_; }
  const Dims& strides() const { return strides_; }

  /// For a cache that had `past` tokens, and will have `present`.
  Span place(const RunContext& run, int64_t batch, int64_t past, int64_t present) const;

 private:
  int64_t countStride_;
  int64_t freshCountStride_;
  Dims strides_;
  int64_t count_ = 0;
};

FreshTokens::Span FreshTokens::place(const RunContext& run, int64_t batch, int64_t past,
                                     int64_t present) const {
  const auto* counts = run.input<int64_t>(CacheInput::kCounts);
  const auto* freshCounts = run.input<int64_t>(CacheInput::kFreshCounts);
  if (counts == nullptr) {
    return {past, count_};
  }
  const int64_t total = counts[batch * countStride_];
  const int64_t fresh = freshCounts != nullptr ? freshCounts[batch * freshCountStride_] : count_;
  const int64_t first =
      freshCounts != nullptr ? total - fresh : std::max<int64_t>(total - fresh, 0);
  if (total < 0 || fresh < 0 || fresh > count_ || first < 0 || first > past ||
      first + fresh > present) {
    fail(ErrorCode::kBadInput, "a sequence of ", total, " tokens, of which ", fresh,
         " are new, does not fit a past of ", past, " and a cache of ", present);
  }
  return {first, fresh};
}

void clearBytes(std::byte* start, int64_t bytes, CancelPoll& poll) {
  poll.forEachStretch(bytes, [&](int64_t first, int64_t last) {
    std::fill_n(start + first, last - first, std::byte{});
  });
}

Task planAppend(Context& context) {
  const FreshTokens fresh(context);
  const Dims& shape = context.output(0).dims;
  const int64_t elementBytes = byteSize(context.output(0).type, 1);
  const int64_t rowBytes = shape[3] * elementBytes;
  const int64_t past =
      context.hasInput(CacheInput::kPast) ? context.input(CacheInput::kPast).dims[2] : 0;
  const bool clearsRest = context.hasInput(CacheInput::kLeastLength);
  const Loop heads{.count = shape[0] * shape[1],
                   .bytesPerItem = 2 * static_cast<double>(shape[2] * rowBytes)};
  return [=](const RunContext& run) {
    forEachItem(run, heads, [&](int64_t head, int, CancelPoll& poll) {
      const int64_t batch = head / shape[1];
      const auto [first, count] = fresh.place(run, batch, past, shape[2]);
      std::byte* cache = run.output(0) + head * shape[2] * rowBytes;
      const auto keepPast = [&](int64_t begin, int64_t end) {
        if (begin < end) {
          poll.copy(run.input(CacheInput::kPast) + (head * past + begin) * rowBytes,
                    (end - begin) * rowBytes, cache + begin * rowBytes);
        }
      };
      keepPast(0, first);
      for (int64_t token = 0; token < count; ++token) {
        const int64_t offset = offsetOf({batch, head % shape[1], token}, fresh.strides());
        poll.copy(run.input(CacheInput::kFresh) + offset * elementBytes, rowBytes,
                  cache + (first + token) * rowBytes);
      }
      const int64_t end = first + count;
      if (clearsRest) {
        clearBytes(cache + end * rowBytes, (shape[2] - end) * rowBytes, poll);
      } else {
        keepPast(end, shape[2]);
      }
    });
  };
}

Task planWrite(Context& context) {
  const FreshTokens fresh(context);
  const Operand& buffer = context.input(CacheInput::kPast);
  const int64_t rowBytes = byteSize(buffer.type, buffer.dims[3]);
  const Loop heads{.count = buffer.dims[0] * buffer.dims[1],
                   .bytesPerItem = 3 * static_cast<double>(fresh.count() * rowBytes)};
  return [=, shape = buffer.dims, type = buffer.type,
          convert = context.kernels().elementwise.convert](const RunContext& run) {
    const int64_t total = *run.input<int64_t>(CacheInput::kLeastLength);
    forEachItem(run, heads, [&](int64_t head, int, CancelPoll& poll) {
      const int64_t batch = head / shape[1];
      const auto [first, count] = fresh.place(run, batch, total - fresh.count(), total);
      const float* rows = run.input<float>(CacheInput::kFresh) + batch * fresh.strides()[0] +
                          head % shape[1] * fresh.strides()[1];
      std::byte* target = const_cast<std::byte*>(run.input(CacheInput::kPast)) +
                          (head * shape[2] + first) * rowBytes;
      for (int64_t token = 0; token < count; ++token, rows += fresh.strides()[2]) {
        std::byte* row = target + token * rowBytes;
        if (type == kFloat32) {
          std::memcpy(row, rows, rowBytes);
        } else {
          convert({.inputs = {{rows}}, .output = row, .rows = 1, .columns = shape[3]}, type);
        }
        poll.step();
      }
      clearBytes(target + count * rowBytes, (total - first - count) * rowBytes, poll);
    });
  };
}

}  // namespace

void addKvCache(CreatorRegistry& registry) {
  registry.define(kAppendToCache, {.inputs = {1, CacheInput::kLeastLength + 1},
                                   .shapes = cacheShapes,
                                   .shapeInputs = {CacheInput::kLeastLength}});
  registry.add(kAppendToCache, {.plan = planAppend});
  registry.define(kWriteToCache, {.inputs = {3, CacheInput::kLongestPast + 1},
                                  .shapes = writeShapes,
                                  .shapeInputs = {CacheInput::kLongestPast},
                                  .checksIndices = true});
  registry.add(kWriteToCache, {.plan = planWrite, .types = {kFloat32}});
}

}  // namespace linnet::cpu
