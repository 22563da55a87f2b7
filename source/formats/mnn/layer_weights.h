/// The weights and bias of a convolution or an inner product, in any of their stored forms.
#pragma once

#include "formats/mnn/translation.h"

namespace linnet::mnn {

/// Each part is empty if the layer lacks it.
struct LayerWeights {
  /// Floats, or the code that `coded` describes.
  BlobPtr weights;
  BlobPtr bias;
  const schema::CodedWeights* coded = nullptr;
  BlobPtr scales{};
  BlobPtr sparsePositions{};

  static LayerWeights of(const Translation& translation, const schema::Convolution& layer);
  static LayerWeights of(const Translation& translation, const schema::InnerProduct& layer);

  bool isMissing() const { return coded == nullptr && weights->size() == 0; }

  /// The weights as a float32 value. The -1 in `dims` is the size that their count implies.
  /// Compressed ones stay so, behind a Cast or a DequantizeLinear.
  ValueId addWeights(Translation& translation, const Dims& dims) const;

  /// kNoValue if there is none.
  ValueId addBias(Translation& translation) const;

  /// The bare integers of table-coded or int8 weights, as a list.
  Constant integerWeights(WeightSource& source) const;
};

/// Multiplies each of as many equal parts of `integers` as there are `scales` by its own.
ValueId addScaledWeights(Translation& translation, const Constant& integers, const Reals& scales,
                         const Dims& dims);

}  // namespace linnet::mnn
