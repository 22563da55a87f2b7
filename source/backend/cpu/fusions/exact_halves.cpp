/// Keeps a decoder's weights in 16 bits, where that loses nothing.
///
/// Most decoders are trained in fp16 or bf16, and only widened by a Cast, or as they are exported.
/// A step of decoding does little but read each weight once, so packing them at their first width
/// nearly halves its time, and their memory too. The kernels widen them again, and multiply in
/// float32. That makes a product of many rows up to 5% slower on AVX2, so other models are left
/// alone.
#include "backend/cpu/fusions/exact_halves.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/attention/kv_cache.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "backend/cpu/ops/matmul/matmul.h"
#include "passes/constant_folding.h"

namespace linnet::cpu {
namespace {

using kernels::WeightFormat;

constexpr std::string_view kExactFormat = "exact_format";

/// The formats that hold every weight that has been seen.
struct ExactFormats {
  bool fp16 = true;
  bool bf16 = true;

  bool any() const { return fp16 || bf16; }

  void narrowTo(std::span<const std::byte> floats) {
    uint32_t allBits = 0;
    uint32_t outsideFp16 = 0;
    for (size_t offset = 0; offset < floats.size(); offset += sizeof(float)) {
      float weight = 0;
      std::memcpy(&weight, floats.data() + offset, sizeof(float));
      allBits |= std::bit_cast<uint32_t>(weight);
      // Adding a half rounds to fp16's least step. Packing would scale a weight of 2^15 or more
      // down.
      const float size = std::abs(weight);
      outsideFp16 |= static_cast<uint32_t>((size + 0.5F) - 0.5F != size);
      outsideFp16 |= static_cast<uint32_t>(size >= 0x1p15F);
    }
    fp16 = fp16 && (allBits & 0x1FFF) == 0 && outsideFp16 == 0;
    bf16 = bf16 && (allBits & 0xFFFF) == 0;
  }
};

/// Ordinary weights show themselves at once, so the rest of those is never read from the file.
void narrowToWeights(ExactFormats& formats, const Blob& weights) {
  constexpr size_t kFirstBytes = 256;
  const Pager::Hold hold = weights.hold(0, kFirstBytes);
  formats.narrowTo({weights.address(), kFirstBytes});
  if (formats.any()) {
    formats.narrowTo(weights.lease()->bytes());
  }
}

/// The 16-bit kernels take steps in pairs, and have no special form for a few columns.
bool suitsHalves(const Constant& weights, bool transposed) {
  constexpr int64_t kLeastSide = 64;
  return weights.dims().size() == 2 && std::ranges::min(weights.dims()) >= kLeastSide &&
         weights.dims()[transposed ? 1 : 0] % 2 == 0;
}

/// Siblings share a kernel, so they must agree.
WeightFormat findExactFormat(const Graph& graph, const Node& product) {
  ExactFormats formats;
  for (int layer = 0; layer < matMulLayerCount(product); ++layer) {
    const Constant* weights = graph.constant(product.inputs[layerInput(layer, kProductWeights)]);
    if (weights == nullptr || weights->type() != kFloat32 ||
        !suitsHalves(*weights, matMulLayerAttributes(product, layer).flag("transposed")) ||
        product.input(layerInput(layer, kProductScale)) != kNoValue) {
      return WeightFormat::kFloat32;
    }
    narrowToWeights(formats, *weights->blob());
  }
  return formats.bf16   ? WeightFormat::kBFloat16
         : formats.fp16 ? WeightFormat::kFloat16
                        : WeightFormat::kFloat32;
}

/// A decoder gives back its keys and values, as [batch, heads, tokens, width], unless the session
/// holds them.
bool hasCache(const Graph& graph) {
  return std::ranges::count_if(graph.outputs, [&](ValueId id) { return graph.rank(id) == 4; }) >=
             2 ||
         std::ranges::count(graph.nodes, kWriteToCache, &Node::op) > 0;
}

/// The 16-bit constant that a Cast widens to this float32 value, or kNoValue.
ValueId halvesBehind(const NodeRewriter& rewriter, ValueId id) {
  const Node* cast = rewriter.producer(id);
  const Constant* source = cast != nullptr && cast->op == "Cast" && rewriter.type(id) == kFloat32
                               ? rewriter.graph().constant(cast->inputs[0])
                               : nullptr;
  return source != nullptr && (source->type() == kFloat16 || source->type() == kBFloat16)
             ? cast->inputs[0]
             : kNoValue;
}

void multiplyByHalves(NodeRewriter& rewriter, const Node& product) {
  const Node* transpose = rewriter.producer(product.inputs[1]);
  const bool transposed = transpose != nullptr && transpose->op == "Transpose" &&
                          passes::transposesMatrix(rewriter.graph(), *transpose);
  const ValueId halves =
      halvesBehind(rewriter, transposed ? transpose->inputs[0] : product.inputs[1]);
  if (halves != kNoValue && suitsHalves(*rewriter.graph().constant(halves), transposed)) {
    const Attributes attributes{{"output_type", static_cast<int64_t>(kFloat32)},
                                {"transposed", int64_t{transposed ? 1 : 0}}};
    rewriter.substitute(product.outputs[0],
                        rewriter.add(kHalfMatMul, {product.inputs[0], halves}, attributes));
  }
}

/// Products and lookups read what a Cast would widen, so that it is never folded.
void bypassCasts(Graph& graph, const PassContext& context) {
  const auto widensConstant = [&](const Node& node) {
    return node.op == "Cast" && graph.constant(node.inputs[0]) != nullptr;
  };
  if (!hasCache(graph) || std::ranges::none_of(graph.nodes, widensConstant)) {
    return;
  }
  NodeRewriter rewriter(graph, context.operators);
  rewriter.sweep([&](const Node& node) {
    if (node.op == "MatMul") {
      multiplyByHalves(rewriter, node);
    } else if (const ValueId table =
                   node.op == "Gather" ? halvesBehind(rewriter, node.inputs[0]) : kNoValue;
               table != kNoValue) {
      const ValueId rows = rewriter.add("Gather", {table, node.inputs[1]}, node.attributes);
      rewriter.substitute(node.outputs[0], rewriter.cast(rows, kFloat32));
    }
  });
}

void markExactHalves(Graph& graph, const PassContext& context) {
  // Narrower builds of x86 lack an instruction to widen fp16, and Arm's cost is not known.
  constexpr int kLeastLanes = 8;
  if (context.kernels.lanes < kLeastLanes || !hasCache(graph)) {
    return;
  }
  for (Node& node : graph.nodes) {
    if (matMulLayerCount(node) > 0) {
      setExactFormat(node, findExactFormat(graph, node));
    }
  }
}

}  // namespace

bool fitsFloat16(const Constant& weights) {
  ExactFormats formats{.fp16 = weights.type() == kFloat32, .bf16 = false};
  if (formats.fp16) {
    formats.narrowTo(weights.blob()->lease()->bytes());
  }
  return formats.fp16;
}

WeightFormat exactFormatOf(const Node& product) {
  return static_cast<WeightFormat>(
      product.attributes.integer(kExactFormat, static_cast<int64_t>(WeightFormat::kFloat32)));
}

void setExactFormat(Node& product, WeightFormat format) {
  product.attributes.set(kExactFormat, static_cast<int64_t>(format));
}

void addExactHalves(CreatorRegistry& registry) {
  registry.addPass(PassStage::kStoredWeights, bypassCasts);
  registry.addPass(PassStage::kFinal, markExactHalves);
}

}  // namespace linnet::cpu
