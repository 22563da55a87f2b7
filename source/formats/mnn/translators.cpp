#include "formats/mnn/translators.h"

#include <array>

namespace linnet::mnn {
namespace {

using schema::OpType;

struct TranslatorEntry {
  OpType type;
  Translator translate;
};

constexpr auto kTranslators = std::to_array<TranslatorEntry>({
    {OpType::ArgMax, translateArgMax},
    {OpType::ArgMin, translateArgMax},
    {OpType::BatchMatMul, translateBatchMatMul},
    {OpType::BatchNorm, translateBatchNorm},
    {OpType::BinaryOp, translateBinary},
    {OpType::BroadcastTo, translateBroadcastTo},
    {OpType::Cast, translateCast},
    {OpType::Concat, translateConcat},
    {OpType::Const, translateConst},
    {OpType::ConvInt8, translateInt8Convolution},
    {OpType::ConvertTensor, translateConvert},
    {OpType::Convolution, translateConvolution},
    {OpType::ConvolutionDepthwise, translateConvolution},
    {OpType::Deconvolution, translateDeconvolution},
    {OpType::DeconvolutionDepthwise, translateDeconvolution},
    {OpType::DepthwiseConvInt8, translateInt8Convolution},
    {OpType::Dropout, translateIdentity},
    {OpType::Eltwise, translateEltwise},
    {OpType::ExpandDims, translateExpandDims},
    {OpType::Fill, translateFill},
    {OpType::Flatten, translateFlatten},
    {OpType::FloatToInt8, translateFloatToInt8},
    {OpType::Gather, translateGather},
    {OpType::GatherV2, translateGather},
    {OpType::Identity, translateIdentity},
    {OpType::InnerProduct, translateInnerProduct},
    {OpType::Input, translateInput},
    {OpType::Int8ToFloat, translateInt8ToFloat},
    {OpType::Interp, translateInterp},
    {OpType::LayerNorm, translateLayerNorm},
    {OpType::MatMul, translateMatMul},
    {OpType::PReLU, translatePRelu},
    {OpType::Pack, translatePack},
    {OpType::Padding, translatePadding},
    {OpType::Permute, translatePermute},
    {OpType::Pooling, translatePooling},
    {OpType::Pooling3D, translatePooling3d},
    {OpType::Range, translateRange},
    {OpType::Rank, translateRank},
    {OpType::ReLU, translateRelu},
    {OpType::ReLU6, translateRelu6},
    {OpType::Reduction, translateReduction},
    {OpType::Reshape, translateReshape},
    {OpType::Resize, translateResize},
    {OpType::Scale, translateScale},
    {OpType::Select, translateSelect},
    {OpType::Shape, translateShape},
    {OpType::Sigmoid, translateSigmoid},
    {OpType::Size, translateSize},
    {OpType::Slice, translateSplit},
    {OpType::SliceTf, translateSlice},
    {OpType::Softmax, translateSoftmax},
    {OpType::Squeeze, translateSqueeze},
    {OpType::StridedSlice, translateStridedSlice},
    {OpType::TanH, translateTanh},
    {OpType::Tile, translateTile},
    {OpType::TopKV2, translateTopK},
    {OpType::TrainableParam, translateConst},
    {OpType::Transpose, translateTranspose},
    {OpType::UnaryOp, translateUnary},
    {OpType::Unpack, translateUnpack},
    {OpType::Unsqueeze, translateUnsqueeze},
});

}  // namespace

Translator findTranslator(OpType type) {
  for (const TranslatorEntry& entry : kTranslators) {
    if (entry.type == type) {
      return entry.translate;
    }
  }
  return nullptr;
}

}  // namespace linnet::mnn
