#pragma once

#include <linnet/runtime.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace linnet {

/// The lowest precision that a session may use for floats. Session::precision says what it does.
enum class Precision { kFp32, kFp16, kBf16 };

enum class MemoryMode {
  kLow,     ///< Weights grow only by padding when packed.
  kNormal,  ///< Weights grow where that clearly saves time.
  kHigh,    ///< Whatever is fastest.
};

/// An input of a model, and the output that takes its place after each run.
struct StatePair {
  std::string input;
  std::string output;

  bool operator==(const StatePair&) const = default;
};

/// Later releases add fields at the end, so set them by name.
struct SessionOptions {
  /// The threads of the session's own runtime, as in RuntimeOptions. Leave it 0 with `runtime`.
  int threads = 0;

  Precision precision = Precision::kFp32;
  MemoryMode memory = MemoryMode::kNormal;

  /// A plan whose weights and activations need more bytes is refused before they are allocated.
  /// 0 means no limit.
  std::size_t memoryLimit = 0;

  Runtime runtime{};
  SharedArena arena{};

  /// Names of values inside the model, to be given after its own outputs.
  std::vector<std::string> extraOutputs{};

  /// Stops at the first operator that reads or writes a NaN or an infinity, and names it.
  bool checkNan = false;

  /// Makes random operators repeatable. A node's own `seed` attribute comes first.
  std::optional<std::uint64_t> seed{};

  /// How many input shapes keep their plans. The one longest unused goes first.
  std::size_t planCacheSize = 16;

  /// With false nothing is fused, so that callbacks and the NaN check see the model's own nodes,
  /// and products are summed term by term.
  bool optimize = true;

  /// A backend added with ext::registerBackend. What it declines runs on the CPU.
  std::string backend{};

  /// The values that the session holds from one run to the next: a streaming model's memory, or a
  /// decoder's KV caches, which Interpreter::cachePairs lists. Each starts as zeros, and a cache
  /// starts empty. Setting such an input replaces its value.
  std::vector<StatePair> state{};

  /// Outputs of [batch, tokens, ...], such as a language model's scores, that are wanted for the
  /// last token alone. They are then [batch, 1, ...], and the rest is not computed.
  std::vector<std::string> lastTokenOutputs{};
};

}  // namespace linnet
