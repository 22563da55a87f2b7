/// A function for each of MNN's operators, which adds the nodes that stand for it.
#pragma once

#include "formats/mnn/translation.h"

namespace linnet::mnn {

using Translator = Outputs (*)(Translation&);

/// Null for an operator that is not supported.
Translator findTranslator(schema::OpType type);

// translate_sources.cpp
Outputs translateInput(Translation& translation);
Outputs translateConst(Translation& translation);

// translate_convolution.cpp
Outputs translateConvolution(Translation& translation);
Outputs translateDeconvolution(Translation& translation);

// translate_int8.cpp
Outputs translateInt8Convolution(Translation& translation);
Outputs translateFloatToInt8(Translation& translation);
Outputs translateInt8ToFloat(Translation& translation);

// translate_pooling.cpp
Outputs translatePooling(Translation& translation);
Outputs translatePooling3d(Translation& translation);

// translate_resize.cpp
Outputs translateInterp(Translation& translation);
Outputs translateResize(Translation& translation);

// translate_binary.cpp
Outputs translateBinary(Translation& translation);
Outputs translateEltwise(Translation& translation);
Outputs translateSelect(Translation& translation);

// translate_unary.cpp
Outputs translateUnary(Translation& translation);
Outputs translateRelu(Translation& translation);
Outputs translateRelu6(Translation& translation);
Outputs translateSigmoid(Translation& translation);
Outputs translateTanh(Translation& translation);
Outputs translateCast(Translation& translation);

// translate_layers.cpp
Outputs translatePRelu(Translation& translation);
Outputs translateScale(Translation& translation);
Outputs translateBatchNorm(Translation& translation);
Outputs translateLayerNorm(Translation& translation);
Outputs translateInnerProduct(Translation& translation);
Outputs translateMatMul(Translation& translation);
Outputs translateBatchMatMul(Translation& translation);
Outputs translateSoftmax(Translation& translation);

// translate_reductions.cpp
Outputs translateReduction(Translation& translation);
Outputs translateArgMax(Translation& translation);
Outputs translateTopK(Translation& translation);

// translate_shapes.cpp
Outputs translateIdentity(Translation& translation);
Outputs translateReshape(Translation& translation);
Outputs translateConvert(Translation& translation);
Outputs translateShape(Translation& translation);
Outputs translateRank(Translation& translation);
Outputs translateSize(Translation& translation);
Outputs translateSqueeze(Translation& translation);
Outputs translateUnsqueeze(Translation& translation);
Outputs translateExpandDims(Translation& translation);
Outputs translateFlatten(Translation& translation);
Outputs translatePermute(Translation& translation);
Outputs translateTranspose(Translation& translation);

// translate_joins.cpp
Outputs translateConcat(Translation& translation);
Outputs translatePack(Translation& translation);
Outputs translatePadding(Translation& translation);
Outputs translateFill(Translation& translation);
Outputs translateTile(Translation& translation);
Outputs translateRange(Translation& translation);
Outputs translateBroadcastTo(Translation& translation);

// translate_slices.cpp
Outputs translateSplit(Translation& translation);
Outputs translateUnpack(Translation& translation);
Outputs translateSlice(Translation& translation);
Outputs translateStridedSlice(Translation& translation);
Outputs translateGather(Translation& translation);

}  // namespace linnet::mnn
