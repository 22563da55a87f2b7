/// Makes a decoder write new keys and values into buffers that its session holds, so that a step
/// copies nothing that is already there. passes/padded_lengths.h explains how one plan then serves
/// every length that fits those.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ops/operator_registry.h"

namespace linnet::cpu {

/// A cache is [batch, heads, tokens, size].
inline constexpr int kCacheTokenAxis = 2;

/// The parts that a decoder's inputs and outputs play, by their positions.
struct DecoderPorts {
  struct Cache {
    size_t input = 0;
    size_t output = 0;
    int64_t heads = 0;
    int64_t size = 0;

    bool operator==(const Cache&) const = default;
  };

  std::vector<Cache> caches;

  /// The inputs of the rest of the state, and their first shapes. A size of -1 is the batch's.
  std::vector<std::pair<size_t, Dims>> otherState{};

  size_t tokens = 0;                  ///< [batch, new tokens, ...]
  std::optional<size_t> mask{};       ///< [batch, past and new tokens]
  std::optional<size_t> positions{};  ///< [batch, new tokens]

  /// The flag with which Optimum's merged decoders choose between their graph for a first step,
  /// which reads no past, and that for the later ones. Only the second runs in place.
  std::optional<size_t> branch{};

  bool inHalves = false;  ///< Whether the buffers are float16, whatever the caches are.

  bool operator==(const DecoderPorts&) const = default;
};

/// The inputs that follow the graph's own once its caches are in place. Those that were the caches
/// and the mask are no longer read, and the caches' outputs are empty.
struct PaddedInput {
  static constexpr size_t kTotal = 0;  ///< An int64: the length with the new tokens.
  static constexpr size_t kSlack = 1;  ///< The capacity less that.
  static constexpr size_t kMask = 2;   ///< [batch, capacity], padded with zeros.

  /// [batch, heads, capacity, size]
  static constexpr size_t buffer(size_t cache) { return 3 + 2 * cache; }

  /// Only its shape is read, which has the capacity less the new tokens.
  static constexpr size_t past(size_t cache) { return 4 + 2 * cache; }
};

/// Gives the sizes of the inputs the relations that DecoderPorts states, which each run must then
/// keep. Passes need them to see that repeated keys are as long as the cache.
void relateDecoderSizes(Graph& graph, const DecoderPorts& ports, const OperatorRegistry& registry);

/// For a graph whose attention is fused. Throws kUnsupported if anything else reads a cache, or
/// needs its real length, and the graph is then spoilt. Returns the most capacity that the buffers
/// may have while any of it is spare.
int64_t keepCachesInPlace(Graph& graph, const DecoderPorts& ports,
                          const OperatorRegistry& registry);

}  // namespace linnet::cpu
