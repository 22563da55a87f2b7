/// The steps of attention for a block of queries and a block of keys.
///
/// Scores are stored [key][query]. The softmax of a query then runs down one lane, with no sums
/// across a vector, and keys and values are read an element at a time where they lie. So they are
/// never packed, however long a cache is and however few queries meet it.
///
/// A block's `width` is its queries with their padding, and decides how it is multiplied:
///
/// | Block  | Width                          | Queries and outputs are stored | Vectors run along |
/// |--------|--------------------------------|--------------------------------|-------------------|
/// | wide   | whole vectors                  | [element][query]               | the queries       |
/// | narrow | a power of two, under a vector | [query][element]               | a head's elements |
///
/// Queries never mix, so the padding may hold anything.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels/copy.h"

namespace linnet::kernels {

/// The most vectors in a wide block, and the most queries in a narrow one.
inline constexpr int kWideBlockVectors = 3;
inline constexpr int kNarrowBlockQueries = 4;

/// A block's scores need room for a multiple of this many keys, and a wide block's outputs for a
/// multiple of this many elements.
inline constexpr int kScoreKeysPadding = 64;
inline constexpr int kOutputElementsPadding = 8;

struct ScoreBlock {
  float* scores = nullptr;
  int64_t keys = 0;  ///< Positive.
  int64_t width = 0;
};

/// The keys or the values of a block, `stride` elements apart.
struct TokenRows {
  const void* data = nullptr;
  int64_t stride = 0;
  int64_t size = 0;
  bool areHalves = false;  ///< Whether they are float16, and not float32.
};

/// Rows to fetch into the second-level cache while a product runs. They need not be readable.
struct UpcomingRows {
  uintptr_t address = 0;
  int64_t count = 0;
  int64_t strideBytes = 0;
  int64_t rowBytes = 0;
};

/// The softmax of each query over the blocks so far. Each array has room for a vector at least.
struct RunningSoftmax {
  float* maxima = nullptr;  ///< The largest score. It starts as the lowest finite float.
  float* sums = nullptr;    ///< Of the weights, which are relative to that. It starts as 0.

  /// Is set to the factor that makes earlier weights relative to the new maximum.
  float* corrections = nullptr;

  /// Null but for the last block. It is then set to 1 over the sum, and the corrections include it.
  float* reciprocals = nullptr;
};

/// A product is stored as `product * fresh + target * kept`, with factors for each query. If `kept`
/// is null, the target is not read.
struct QueryFactors {
  const float* fresh = nullptr;
  const float* kept = nullptr;
};

/// Heads of one token, which turn by the same angles. Elements after the pairs are copied.
struct Rotation {
  const float* cosines = nullptr;
  const float* sines = nullptr;
  int64_t pairs = 0;
  bool interleaved = false;  ///< Whether a pair's elements are neighbours, or `pairs` apart.
  int64_t heads = 0;
  int64_t headStride = 0;
  int64_t size = 0;
};

/// One token of linear attention, for one head, whose state is [key element][value element].
///
///     state *= decays, a factor for each row
///     state += rate * key * (value - key . state), without the last term unless it `corrects`
///     output = scale * query . state, for each query
struct LinearStep {
  const float* key = nullptr;
  const float* value = nullptr;
  const float* decays = nullptr;
  const float* queries = nullptr;
  int64_t queryCount = 0;  ///< Positive.
  int64_t keySize = 0;
  int64_t valueSize = 0;
  float rate = 1;
  float scale = 1;
  bool corrects = false;
};

struct AttentionKernels {
  /// Whether a narrow block takes float16 rows of whole vectors. A wide one never does.
  bool readsHalves;

  /// As CopyKernels::transpose, for one plane of floats with at least a vector each way. That one
  /// is tuned for memory, and takes twice as long on a block that is in the cache.
  CopyKernel transpose;

  /// The target is the block's scores. A narrow block's factors are repeated to fill a vector.
  void (*multiplyKeys)(const ScoreBlock& block, const float* queries, const TokenRows& keys,
                       const QueryFactors& factors, const UpcomingRows& upcoming);

  /// Replaces scores by their weights, which are not divided by the sum.
  void (*weighScores)(const ScoreBlock& block, const RunningSoftmax& softmax);

  void (*multiplyValues)(const ScoreBlock& weights, const TokenRows& values,
                         const QueryFactors& factors, float* outputs, const UpcomingRows& upcoming);

  void (*rotate)(const Rotation& rotation, const float* input, float* output);

  /// The new state may be the old one.
  void (*stepLinear)(const LinearStep& step, const float* oldState, float* newState,
                     float* outputs);
};

}  // namespace linnet::kernels
