/// Works out from a model's inputs and outputs what parts they play in a session's state.
#pragma once

#include <linnet/session_options.h>

#include <optional>
#include <vector>

#include "backend/cpu/fusions/attention/caches_in_place.h"

namespace linnet {

class Model;

struct StateLayout {
  /// Stands for the first size of the leader, and a multiple of it for a multiple of that.
  static constexpr int64_t kBatch = -1;

  struct Entry {
    size_t input = 0;
    size_t output = 0;
    Dims shape{};                    ///< Before the first run.
    std::optional<int> tokenAxis{};  ///< Of a cache.
  };

  std::vector<Entry> entries{};

  /// The input that brings each run's new tokens or samples.
  std::optional<size_t> leader{};

  /// If there are caches that might be kept in place, in the order of their entries.
  std::optional<cpu::DecoderPorts> decoder{};
};

/// Refuses pairs that the model cannot have.
StateLayout layOutState(const Model& model, const SessionOptions& options);

/// As Interpreter::cachePairs.
std::vector<StatePair> findCachePairs(const Model& model);

}  // namespace linnet
