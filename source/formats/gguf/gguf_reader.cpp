#include "formats/gguf/gguf_reader.h"

#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/gguf/decoder_weights.h"
#include "ops/graph_builder.h"
#include "ops/quantized/block_operators.h"

namespace linnet::gguf {
namespace {

/// The axis of a KV cache that counts its tokens.
constexpr int kCacheTokenAxis = 2;

/// Nodes are named after the file's tensors, so that profiles and errors point at those.
class DecoderBuilder {
 public:
  DecoderBuilder(const Blob& file, const Hyperparameters& model, const OperatorRegistry& registry)
      : file_(file), model_(model), builder_(graph_, registry) {}

  Graph build(const DecoderWeights& weights) && {
    const ValueId tokens =
        addInput("input_ids", kInt64, unknownShape(2), {"batch_size", "sequence_length"});
    std::vector<Cache> caches;
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      caches.push_back({addCacheInput(layer, "key", model_.keySize),
                        addCacheInput(layer, "value", model_.valueSize)});
    }
    addRotation(tokens, caches.front().key, weights.frequencyDivisors);

    const ValueId table = builder_.constant(weights.embeddings.view(file_));
    ValueId hidden = embed(table, weights.embeddings.blocks, tokens);
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      prefix_ = concat("blk.", layer, ".");
      hidden = addLayer(hidden, weights.layers[layer], caches[layer]);
    }
    prefix_.clear();
    hidden = normalize("output_norm", hidden, weights.outputNorm);
    graph_.values[hidden].name = "last_hidden_state";
    const bool isTied = weights.output.weights.offset == weights.embeddings.offset;
    addOutput("logits", project("output", hidden, weights.output, isTied ? table : kNoValue),
              {"batch_size", "sequence_length", ""});
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      addCacheOutput(layer, "key", caches[layer].key);
      addCacheOutput(layer, "value", caches[layer].value);
    }
    return std::move(graph_);
  }

 private:
  struct Cache {
    ValueId key;
    ValueId value;
  };

  ValueId addInput(std::string name, DataType type, const SymbolicShape& shape, Texts sizeNames) {
    Value input;
    input.name = std::move(name);
    input.type = type;
    input.shape = shape;
    input.dimensionNames = std::move(sizeNames);
    return graph_.inputs.emplace_back(graph_.addValue(std::move(input)));
  }

  void addOutput(const std::string& name, ValueId id, Texts sizeNames) {
    graph_.values[id].name = name;
    graph_.values[id].dimensionNames = std::move(sizeNames);
    graph_.outputs.push_back(id);
    graph_.outputNames.push_back(name);
  }

  ValueId addCacheInput(int64_t layer, const char* part, int64_t headSize) {
    return addInput(concat("past_key_values.", layer, ".", part), kFloat32,
                    {Dim::unknown(), model_.kvHeads, Dim::unknown(), headSize},
                    {"batch_size", "", "past_sequence_length", ""});
  }

  void addCacheOutput(int64_t layer, const char* part, ValueId id) {
    addOutput(concat("present.", layer, ".", part), id,
              {"batch_size", "", "total_sequence_length", ""});
  }

  void nameNodes(const char* name) { builder_.nameNodes(prefix_ + name); }

  ValueId sizeAlong(ValueId id, int axis) {
    return builder_.add("Gather", {builder_.add("Shape", {id}), builder_.scalar(kInt64, axis)});
  }

  /// A copy, since a view would keep the bytes around it in memory too.
  Constant readVector(const StoredMatrix& stored) const {
    const Constant row = stored.view(file_);
    return {row.type(), {row.count()}, Blob::copyOf(row.blob()->bytes())};
  }

  ValueId addVector(const StoredMatrix& stored) {
    return builder_.cast(builder_.constant(readVector(stored)), kFloat32);
  }

  /// The cosines and sines of the new tokens' angles, as [1, tokens, pairs], for all layers. The
  /// angles are float64: in float32, one at position 50,000 could be off by 0.002 radians.
  void addRotation(ValueId tokens, ValueId pastKey, const std::optional<StoredMatrix>& divisors) {
    std::vector<double> frequencies = model_.rotation.frequencies;
    if (divisors) {
      const Constant values = readVector(*divisors);
      for (int64_t pair = 0; pair < values.count(); ++pair) {
        require(values.real(pair) > 0, "tensor 'rope_freqs.weight' holds ", values.real(pair),
                "; expected numbers above 0");
        frequencies[pair] /= values.real(pair);
      }
    }
    nameNodes("rope");
    const ValueId past = sizeAlong(pastKey, kCacheTokenAxis);
    const ValueId total = builder_.add("Add", {past, sizeAlong(tokens, 1)});
    ValueId positions = builder_.add("Range", {past, total, builder_.scalar(kInt64, 1)});
    positions = builder_.add("Unsqueeze", {positions, builder_.integers({0, 2})});
    positions = builder_.cast(positions, kFloat64);
    const ValueId angles = builder_.add(
        "Mul",
        {positions, builder_.constant(Constant::of({std::ssize(frequencies)}, frequencies))});
    cosines_ = addSinusoid("Cos", angles);
    sines_ = addSinusoid("Sin", angles);
  }

  ValueId addSinusoid(const char* op, ValueId angles) {
    ValueId values = builder_.add(op, {angles});
    if (model_.rotation.amplitude != 1) {
      values = builder_.add("Mul", {values, builder_.scalar(kFloat64, model_.rotation.amplitude)});
    }
    return builder_.cast(values, kFloat32);
  }

  ValueId embed(ValueId table, const BlockTraits* blocks, ValueId tokens) {
    nameNodes("token_embd");
    if (blocks != nullptr) {
      return addBlockOperator(kBlockQuantizedGather, table, tokens, *blocks);
    }
    return builder_.add("Gather", {builder_.cast(table, kFloat32), tokens});
  }

  ValueId addBlockOperator(std::string_view op, ValueId first, ValueId second,
                           const BlockTraits& blocks) {
    return builder_.add(op, {first, second}, {{"format", std::string(blocks.name)}});
  }

  /// `matrix` is the projection's weights, if the graph has them already.
  ValueId project(const char* name, ValueId input, const Projection& projection,
                  ValueId matrix = kNoValue) {
    nameNodes(name);
    if (matrix == kNoValue) {
      matrix = builder_.constant(projection.weights.view(file_));
    }
    const BlockTraits* blocks = projection.weights.blocks;
    const ValueId product =
        blocks != nullptr
            ? addBlockOperator(kBlockQuantizedMatMul, input, matrix, *blocks)
            : builder_.add("MatMul",
                           {input, builder_.transpose(builder_.cast(matrix, kFloat32), {1, 0})});
    return projection.bias ? builder_.add("Add", {product, addVector(*projection.bias)}) : product;
  }

  ValueId normalize(const char* name, ValueId input, const StoredMatrix& scale) {
    nameNodes(name);
    return builder_.add("RMSNormalization", {input, addVector(scale)},
                        {{"epsilon", model_.epsilon}});
  }

  ValueId normalizeHeads(const char* name, ValueId input, int64_t heads,
                         const StoredMatrix& scale) {
    nameNodes(name);
    const ValueId byHead =
        builder_.add("Reshape", {input, builder_.integers({0, 0, heads, model_.keySize})});
    return builder_.add("Reshape", {normalize(name, byHead, scale),
                                    builder_.integers({0, 0, heads * model_.keySize})});
  }

  ValueId rotate(const char* name, ValueId input, int64_t heads) {
    nameNodes(name);
    Attributes attributes{{"interleaved", int64_t{model_.architecture.interleavesPairs ? 1 : 0}},
                          {"num_heads", heads}};
    if (const int64_t rotated = 2 * std::ssize(model_.rotation.frequencies);
        rotated < model_.keySize) {
      attributes.set("rotary_embedding_dim", rotated);
    }
    return builder_.add("RotaryEmbedding", {input, cosines_, sines_}, std::move(attributes));
  }

  /// Replaces the past in `cache` with the present.
  ValueId attend(ValueId input, const LayerWeights& weights, Cache& cache) {
    ValueId query = project("attn_q", input, weights.query);
    ValueId key = project("attn_k", input, weights.key);
    const ValueId value = project("attn_v", input, weights.value);
    if (weights.queryNorm && weights.keyNorm) {
      query = normalizeHeads("attn_q_norm", query, model_.heads, *weights.queryNorm);
      key = normalizeHeads("attn_k_norm", key, model_.kvHeads, *weights.keyNorm);
    }
    query = rotate("rope_q", query, model_.heads);
    key = rotate("rope_k", key, model_.kvHeads);
    nameNodes("attn");
    const std::vector<ValueId> results = builder_.addWithOutputs(
        3, "Attention", {query, key, value, kNoValue, cache.key, cache.value},
        {{"is_causal", int64_t{1}},
         {"q_num_heads", model_.heads},
         {"kv_num_heads", model_.kvHeads}});
    cache = {results[1], results[2]};
    return project("attn_output", results[0], weights.attentionOutput);
  }

  ValueId feedForward(ValueId input, const LayerWeights& weights) {
    const ValueId gate = builder_.add("Swish", {project("ffn_gate", input, weights.gate)});
    const ValueId gated = builder_.add("Mul", {gate, project("ffn_up", input, weights.up)});
    return project("ffn_down", gated, weights.down);
  }

  ValueId addLayer(ValueId hidden, const LayerWeights& weights, Cache& cache) {
    ValueId normalized = normalize("attn_norm", hidden, weights.attentionNorm);
    hidden = builder_.add("Add", {hidden, attend(normalized, weights, cache)});
    normalized = normalize("ffn_norm", hidden, weights.feedForwardNorm);
    hidden = builder_.add("Add", {hidden, feedForward(normalized, weights)});
    graph_.values[hidden].name = prefix_ + "hidden_state";
    return hidden;
  }

  const Blob& file_;
  const Hyperparameters& model_;
  Graph graph_;
  GraphBuilder builder_;
  std::string prefix_;
  ValueId cosines_ = kNoValue;
  ValueId sines_ = kNoValue;
};

}  // namespace

bool isGgufFile(std::span<const std::byte> bytes) {
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
      .starts_with("GGUF");
}

ModelFile readGguf(const BlobPtr& file, const OperatorRegistry& registry) {
  Header header = readHeader(*file);
  const Hyperparameters model = readHyperparameters(header);
  const DecoderWeights weights = findWeights(TensorTable(header, std::ssize(*file)), model);
  ModelFile result{DecoderBuilder(*file, model, registry).build(weights), "gguf", ""};
  result.properties.metadata = std::move(header.metadata);
  // These files are made for, and judged with, a KV cache in 16 bits.
  result.properties.metadata.try_emplace("linnet.cache_precision", "fp16");
  return result;
}

}  // namespace linnet::gguf
