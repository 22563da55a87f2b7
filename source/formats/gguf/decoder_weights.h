/// The tensors of a decoder, by their parts in it.
#pragma once

#include <optional>
#include <vector>

#include "formats/gguf/hyperparameters.h"
#include "formats/gguf/tensor_table.h"

namespace linnet::gguf {

struct Projection {
  StoredMatrix weights;  ///< A row for each output.
  std::optional<StoredMatrix> bias;
};

struct LayerWeights {
  StoredMatrix attentionNorm;
  Projection query, key, value, attentionOutput;
  std::optional<StoredMatrix> queryNorm, keyNorm;
  StoredMatrix feedForwardNorm;
  Projection gate, up, down;
};

struct DecoderWeights {
  StoredMatrix embeddings;

  /// Divides each rotary frequency. Files of Llama 3.1 and later hold their scaling in this form.
  std::optional<StoredMatrix> frequencyDivisors;

  std::vector<LayerWeights> layers;
  StoredMatrix outputNorm;
  Projection output;  ///< Its weights are the embeddings, if the two are tied.
};

/// Refuses a tensor that is missing, has the wrong shape or has no part. As that takes only the
/// header, a file of gigabytes is refused before any of its weights are read.
DecoderWeights findWeights(TensorTable tensors, const Hyperparameters& model);

}  // namespace linnet::gguf
