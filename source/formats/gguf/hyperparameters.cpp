#include "formats/gguf/hyperparameters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "base/element_type.h"
#include "formats/model_limits.h"

namespace linnet::gguf {
namespace {

constexpr std::array<Architecture, 3> kArchitectures{{
    {.name = "llama", .interleavesPairs = true, .normalizesHeads = false},
    {.name = "qwen2", .interleavesPairs = false, .normalizesHeads = false},
    {.name = "qwen3", .interleavesPairs = false, .normalizesHeads = true},
}};

/// Keys that describe a model and leave its result alone. The table of embeddings gives the size of
/// the vocabulary, and these architectures have no LayerNorm.
constexpr std::array kDescriptiveKeys{"attention.layer_norm_epsilon", "context_length",
                                      "rope.scaling.finetuned", "vocab_size"};

/// Keys that some writers always give, with a value at which they ask for nothing.
constexpr std::pair<const char*, const char*> kNeutralValues[] = {
    {"attention.causal", "true"},
    {"attention.clamp_kqv", "0"},
    {"attention.max_alibi_bias", "0"},
    {"attention.scale", "0"},
    {"expert_used_count", "0"},
    {"pooling_type", "0"},
    {"tensor_data_layout", "Meta AI original pth"},
    {"tensor_data_layout", "reference"},
    {"use_parallel_residual", "false"},
};

std::string_view textOf(const Header& header, const std::string& key,
                        std::string_view fallback = {}) {
  const auto found = header.metadata.find(key);
  return found != header.metadata.end() ? found->second : fallback;
}

/// The keys of one architecture, named without its prefix. It remembers which were asked for.
class ArchitectureKeys {
 public:
  ArchitectureKeys(const Header& header, std::string_view architecture)
      : header_(header), prefix_(concat(architecture, ".")) {}

  std::string_view text(const char* name, std::string_view fallback = {}) {
    return textOf(header_, use(name), fallback);
  }

  /// Not negative, and within float32's range. A key without a fallback is required.
  double real(const char* name, std::optional<double> fallback = std::nullopt) {
    const std::string& key = use(name);
    if (!header_.metadata.contains(key)) {
      require(fallback.has_value(), "the model lacks the key ", quote(key));
      return *fallback;
    }
    // An array would give each layer a value of its own.
    requireSupported(header_.numbers.contains(key), key, " is ", quote(text(name)),
                     ", but only a single number is supported");
    const double value = header_.numbers.at(key);
    expect(value >= 0 && value <= std::numeric_limits<float>::max(), name,
           "a finite number, 0 or more");
    return value;
  }

  int64_t size(const char* name, std::optional<double> fallback = std::nullopt) {
    const double value = real(name, fallback);
    expect(value >= 1 && value == std::floor(value), name, "a whole number, 1 or more");
    requireSupported(value <= kGgufSizeLimit, prefix_, name, " is ", text(name), "; the limit is ",
                     kGgufSizeLimit);
    return static_cast<int64_t>(value);
  }

  void expect(bool holds, const char* name, const char* expected) {
    require(holds, prefix_, name, " is ", quote(text(name, "not given")), "; expected ", expected);
  }

  void refuseTheRest() {
    for (const char* name : kDescriptiveKeys) {
      use(name);
    }
    for (const auto& [name, neutral] : kNeutralValues) {
      if (textOf(header_, prefix_ + name) == neutral) {
        use(name);
      }
    }
    for (const auto& [key, value] : header_.metadata) {
      // The second kind marks weights that expect their inputs to be transformed.
      if ((key.starts_with(prefix_) || key.starts_with("prism.")) && !used_.contains(key)) {
        fail(ErrorCode::kUnsupported, "the key ", quote(key), ", which is ", quote(value),
             ", is not supported");
      }
    }
  }

 private:
  const std::string& use(const char* name) { return *used_.insert(prefix_ + name).first; }

  const Header& header_;
  std::string prefix_;
  std::set<std::string, std::less<>> used_;
};

Architecture architectureOf(const Header& header) {
  // Only the first part of a split model names its architecture. Merging leaves a count of 0.
  const std::string_view parts = textOf(header, "split.count", "1");
  requireSupported(parts == "0" || parts == "1", "the file is one of ", quote(parts),
                   " parts of a split model; join them with 'llama-gguf-split --merge'");
  requireSupported(
      textOf(header, "general.type") != "adapter" && !header.metadata.contains("adapter.type"),
      "the file is a LoRA adapter; merge it into its model with 'llama-export-lora'");
  const std::string_view name = textOf(header, "general.architecture");
  require(!name.empty(), "the model lacks the key 'general.architecture'");
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  requireSupported(found != kArchitectures.end(), "the architecture ", quote(name),
                   " is not supported; expected llama, qwen2 or qwen3");
  return *found;
}

/// To stretch a context by some factor, linear scaling slows every pair by that factor. YaRN slows
/// only the pairs that made few turns in the original context, as the model has not seen all of
/// their angles. Those that made many keep their speed, and the ones between are blended.
struct Yarn {
  Yarn(ArchitectureKeys& keys, int64_t pairs, double base) {
    const double given = keys.real("rope.scaling.original_context_length", 0);
    const double context = given != 0 ? given : keys.real("context_length");
    const auto pairThatMakes = [&](double turns) {
      return static_cast<double>(pairs) * std::log(context / (2 * std::numbers::pi * turns)) /
             std::log(base);
    };
    lastKept = pairThatMakes(keys.real("rope.scaling.yarn_beta_fast", 32));
    firstSlowed = pairThatMakes(keys.real("rope.scaling.yarn_beta_slow", 1));
    require(std::isfinite(lastKept) && std::isfinite(firstSlowed),
            "YaRN needs a context length and betas above 0, and a frequency base other than 1");
    if (keys.real("rope.scaling.yarn_truncate", 1) != 0) {
      lastKept = std::floor(lastKept);
      firstSlowed = std::ceil(firstSlowed);
    }
    lastKept = std::max(lastKept, 0.0);
    firstSlowed = std::min(firstSlowed, static_cast<double>(2 * pairs - 1));
    extrapolation = keys.real("rope.scaling.yarn_ext_factor", 1);
  }

  /// The weight of a pair's own speed in the blend.
  double keptShare(double pair) const {
    constexpr double kLeastRamp = 0.001;
    const double slowed = (pair - lastKept) / std::max(firstSlowed - lastKept, kLeastRamp);
    return extrapolation * (1 - std::clamp(slowed, 0.0, 1.0));
  }

  double lastKept;
  double firstSlowed;
  double extrapolation;
};

Rotation readRotation(ArchitectureKeys& keys, int64_t keySize) {
  const int64_t rotated = keys.size("rope.dimension_count", keySize);
  keys.expect(rotated % 2 == 0 && rotated <= keySize, "rope.dimension_count",
              "an even number, at most the size of a head");
  const int64_t pairs = rotated / 2;
  const double base = keys.real("rope.freq_base", 10'000);
  keys.expect(base > 0, "rope.freq_base", "a number above 0");

  const std::string_view scaling = keys.text("rope.scaling.type", "linear");
  requireSupported(scaling == "none" || scaling == "linear" || scaling == "yarn",
                   "the rotary scaling ", quote(scaling),
                   " is not supported; expected none, linear or yarn");
  const double given = keys.real("rope.scaling.factor", keys.real("rope.scale_linear", 0));
  const double factor = given == 0 || scaling == "none" ? 1 : given;

  Rotation rotation{.amplitude = keys.real("rope.scaling.attn_factor", 1)};
  std::optional<Yarn> yarn;
  keys.text("rope.scaling.original_context_length");  // It means nothing to the other scalings.
  if (scaling == "yarn") {
    yarn.emplace(keys, pairs, base);
    const double usual = 1 + 0.1 * std::log(std::max(factor, 1.0));
    rotation.amplitude *= keys.real("rope.scaling.yarn_attn_factor", usual);
  }
  for (int64_t index = 0; index < pairs; ++index) {
    const auto pair = static_cast<double>(index);
    const double kept = yarn ? yarn->keptShare(pair) : 0;
    const double unscaled = std::pow(base, -pair / static_cast<double>(pairs));
    rotation.frequencies.push_back(unscaled * (kept + (1 - kept) / factor));
  }
  return rotation;
}

}  // namespace

Hyperparameters readHyperparameters(const Header& header) {
  Hyperparameters model{.architecture = architectureOf(header)};
  ArchitectureKeys keys(header, model.architecture.name);
  const double experts = keys.real("expert_count", 0);
  requireSupported(experts == 0, "the model is a mixture of ", experts,
                   " experts, which is not supported");

  model.layers = keys.size("block_count");
  kGgufLayerLimit.check(model.layers);
  model.width = keys.size("embedding_length");
  model.feedForwardWidth = keys.size("feed_forward_length");
  model.heads = keys.size("attention.head_count");
  model.kvHeads = keys.size("attention.head_count_kv", model.heads);
  keys.expect(model.heads % model.kvHeads == 0, "attention.head_count_kv",
              "a divisor of the number of heads");
  const int64_t usualSize = model.width / model.heads;
  model.keySize = keys.size("attention.key_length", usualSize);
  model.valueSize = keys.size("attention.value_length", usualSize);
  model.epsilon = static_cast<float>(keys.real("attention.layer_norm_rms_epsilon"));
  model.rotation = readRotation(keys, model.keySize);

  // A window that spans the context hides nothing.
  const double window = keys.real("attention.sliding_window", 0);
  requireSupported(window == 0 || window >= keys.real("context_length"), "a sliding window of ",
                   window, " tokens is not supported");
  keys.refuseTheRest();
  return model;
}

}  // namespace linnet::gguf
