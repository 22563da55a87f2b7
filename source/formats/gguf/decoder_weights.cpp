#include "formats/gguf/decoder_weights.h"

#include <iterator>
#include <string>

namespace linnet::gguf {
namespace {

Projection takeProjection(TensorTable& tensors, const std::string& name, int64_t rows,
                          int64_t depth) {
  return {tensors.takeMatrix(name + ".weight", rows, depth),
          tensors.takeVectorIfAny(name + ".bias", rows)};
}

/// The converter can store Q, K and V as one matrix, and their biases as one vector or as three.
void takeQueryKeyValue(TensorTable& tensors, const std::string& prefix,
                       const Hyperparameters& model, LayerWeights& layer) {
  const struct {
    Projection& projection;
    const char* name;
    int64_t rows;
  } parts[] = {{layer.query, "attn_q", model.heads * model.keySize},
               {layer.key, "attn_k", model.kvHeads * model.keySize},
               {layer.value, "attn_v", model.kvHeads * model.valueSize}};
  if (!tensors.has(prefix + "attn_qkv.weight")) {
    for (const auto& [projection, name, rows] : parts) {
      projection = takeProjection(tensors, prefix + name, rows, model.width);
    }
    return;
  }
  const Projection joint = takeProjection(
      tensors, prefix + "attn_qkv", parts[0].rows + parts[1].rows + parts[2].rows, model.width);
  int64_t first = 0;
  for (const auto& [projection, name, rows] : parts) {
    projection = {joint.weights.someRows(first, rows),
                  joint.bias ? joint.bias->someElements(first, rows)
                             : tensors.takeVectorIfAny(concat(prefix, name, ".bias"), rows)};
    first += rows;
  }
}

LayerWeights takeLayer(TensorTable& tensors, const std::string& prefix,
                       const Hyperparameters& model) {
  LayerWeights layer;
  layer.attentionNorm = tensors.takeVector(prefix + "attn_norm.weight", model.width);
  takeQueryKeyValue(tensors, prefix, model, layer);
  if (model.architecture.normalizesHeads) {
    layer.queryNorm = tensors.takeVector(prefix + "attn_q_norm.weight", model.keySize);
    layer.keyNorm = tensors.takeVector(prefix + "attn_k_norm.weight", model.keySize);
  }
  layer.attentionOutput =
      takeProjection(tensors, prefix + "attn_output", model.width, model.heads * model.valueSize);
  layer.feedForwardNorm = tensors.takeVector(prefix + "ffn_norm.weight", model.width);
  layer.gate = takeProjection(tensors, prefix + "ffn_gate", model.feedForwardWidth, model.width);
  layer.up = takeProjection(tensors, prefix + "ffn_up", model.feedForwardWidth, model.width);
  layer.down = takeProjection(tensors, prefix + "ffn_down", model.width, model.feedForwardWidth);
  return layer;
}

}  // namespace

DecoderWeights findWeights(TensorTable tensors, const Hyperparameters& model) {
  DecoderWeights weights;
  const int64_t vocabulary = tensors.rowsOf("token_embd.weight");
  weights.embeddings = tensors.takeMatrix("token_embd.weight", vocabulary, model.width);
  weights.frequencyDivisors =
      tensors.takeVectorIfAny("rope_freqs.weight", std::ssize(model.rotation.frequencies));
  for (int64_t index = 0; index < model.layers; ++index) {
    weights.layers.push_back(takeLayer(tensors, concat("blk.", index, "."), model));
  }
  weights.outputNorm = tensors.takeVector("output_norm.weight", model.width);
  weights.output = {tensors.has("output.weight")
                        ? tensors.takeMatrix("output.weight", vocabulary, model.width)
                        : weights.embeddings,
                    tensors.takeVectorIfAny("output.bias", vocabulary)};
  tensors.refuseTheRest();
  return weights;
}

}  // namespace linnet::gguf
