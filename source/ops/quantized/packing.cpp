#include "ops/quantized/packing.h"

#include <array>
#include <bit>
#include <limits>

#include "base/text.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

constexpr TypeSet kPackedWordTypes{kUInt8, kUInt32};

constexpr auto kPackedFormats = std::to_array<PackedFormat>({
    {"gguf:q4_0", PackedFormat::Kind::kQ4_0, 32, 18},
    {"gguf:q4_1", PackedFormat::Kind::kQ4_1, 32, 20},
    {"gguf:q5_0", PackedFormat::Kind::kQ5_0, 32, 22},
    {"gguf:q5_1", PackedFormat::Kind::kQ5_1, 32, 24},
    {"gguf:q8_0", PackedFormat::Kind::kQ8_0, 32, 34},
    {"gguf:q8_1", PackedFormat::Kind::kQ8_1, 32, 36},
    {"gguf:q2_k", PackedFormat::Kind::kQ2_K, 256, 84},
    {"gguf:q3_k", PackedFormat::Kind::kQ3_K, 256, 110},
    {"gguf:q4_k", PackedFormat::Kind::kQ4_K, 256, 144},
    {"gguf:q5_k", PackedFormat::Kind::kQ5_K, 256, 176},
    {"gguf:q6_k", PackedFormat::Kind::kQ6_K, 256, 210},
    {"gguf:q8_k", PackedFormat::Kind::kQ8_K, 256, 292},
    {"gguf:iq4_nl", PackedFormat::Kind::kIq4Nl, 32, 18},
    {"gguf:iq4_xs", PackedFormat::Kind::kIq4Xs, 256, 136},
    {"gguf:tq1_0", PackedFormat::Kind::kTq1_0, 256, 54},
    {"gguf:tq2_0", PackedFormat::Kind::kTq2_0, 256, 66},
    {"gguf:mxfp4", PackedFormat::Kind::kMxfp4, 32, 17},
    {"gguf:nvfp4", PackedFormat::Kind::kNvfp4, 64, 36},
    {"gguf:q1_0", PackedFormat::Kind::kQ1_0, 128, 18},
    {"gguf:q2_0", PackedFormat::Kind::kQ2_0, 64, 18},
});

int packedAxis(const ShapeContext& context) {
  return normalizeAxis(context.attributes().integer("axis", -1), context.shape(0).size());
}

DataType packedWordType(const Attributes& attributes) {
  const DataType type = attributes.type("output_type", kUInt8);
  require(kPackedWordTypes.contains(type), "output_type is ", type, "; expected ",
          kPackedWordTypes);
  return type;
}

void packTypes(ShapeContext& context) {
  [[maybe_unused]] const CodePacking checked(context.attributes());
  context.requireType(0, {kUInt8});
  context.setType(0, packedWordType(context.attributes()));
}

void packShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  Dim& size = shape[packedAxis(context)];
  size = CodePacking(context.attributes()).wordCount(size, packedWordType(context.attributes()));
  context.setShape(0, shape);
}

void unpackTypes(ShapeContext& context) {
  [[maybe_unused]] const CodePacking checked(context.attributes());
  context.requireType(0, kPackedWordTypes);
  context.requireType(1, {kInt64});
  context.setType(0, kUInt8);
}

void unpackShapes(ShapeContext& context) {
  requireShape(context, 1, {}, "count");
  const Dim count = context.elements(1).value_or(unknownShape(1))[0];
  require(!count.known() || count.value() >= 0, "count is ", count, "; expected 0 or more");
  SymbolicShape shape = context.shape(0);
  Dim& size = shape[packedAxis(context)];
  const Dim words = CodePacking(context.attributes()).wordCount(count, context.type(0));
  require(!provablyDiffer(size, words), count, " codes take ", words, " words, but there are ",
          size);
  size = count;
  context.setShape(0, shape);
}

void dequantizePackedTypes(ShapeContext& context) {
  PackedFormat::of(context.attributes());
  context.requireType(0, {kUInt8});
  const DataType type = context.attributes().type("output_dtype", kFloat32);
  require(kFloatTypes.contains(type), "output_dtype is ", type, "; expected ", kFloatTypes);
  context.setType(0, type);
}

void dequantizePackedShapes(ShapeContext& context) {
  const PackedFormat& format = PackedFormat::of(context.attributes());
  const Dims dims(context.attributes().integers("shape"));
  require(!dims.empty() && *std::min_element(dims.begin(), dims.end()) >= 0 &&
              dims.back() % format.elements == 0,
          "shape is ", dims, "; expected sizes of which the last is a multiple of ",
          format.elements);
  requireShape(context, 0, {Dim(elementCount(dims) / format.elements) * format.bytes}, "x");
  context.setShape(0, toSymbolic(dims));
}

}  // namespace

CodePacking::CodePacking(const Attributes& attributes) {
  if (attributes.has("bits")) {
    require(!attributes.has("radix") && !attributes.has("group_size"),
            "bits cannot be given with radix or group_size");
    const int64_t bits = attributes.integer("bits");
    require(bits >= 1 && bits <= 8, "bits is ", bits, "; expected 1 to 8");
    radix = int64_t{1} << bits;
  } else {
    radix = attributes.integer("radix");
    require(radix >= 2 && radix <= 256, "radix is ", radix, "; expected 2 to 256");
    groupSize = positiveAttribute(attributes, "group_size");
  }
  for (int64_t digit = 0; digit < groupSize; ++digit) {
    require(groupLimit <= static_cast<uint64_t>(std::numeric_limits<int64_t>::max() / radix),
            "group_size is ", groupSize, ", so a group does not fit in 63 bits");
    groupLimit *= radix;
  }
  groupBits = static_cast<int>(std::bit_width(groupLimit - 1));
}

Dim CodePacking::wordCount(const Dim& codes, DataType word) const {
  return ceilDivide(ceilDivide(codes, Dim(groupSize)) * groupBits, Dim(bitsOf(word)));
}

const PackedFormat& PackedFormat::of(const Attributes& attributes) {
  const std::string_view name = attributes.text("format", "");
  for (const PackedFormat& format : kPackedFormats) {
    if (format.name == name) {
      return format;
    }
  }
  fail(ErrorCode::kUnsupported, "the format ", quote(name), " is not supported");
}

void definePacking(OperatorRegistry& registry) {
  AttributeDeclarations attributes{attr::integer("axis"), attr::integer("bits"),
                                   attr::integer("group_size"), attr::integer("radix")};
  registry.add("Unpack", {.inputs = {2},
                          .attributes = attributes,
                          .types = unpackTypes,
                          .shapes = unpackShapes,
                          .shapeInputs = {1}});
  attributes.push_back(attr::integer("output_type"));
  registry.add("Pack", {.attributes = attributes, .types = packTypes, .shapes = packShapes});
  registry.add(
      "DequantizePacked",
      {.attributes = {attr::text("format"), attr::integer("output_dtype"), attr::integers("shape")},
       .types = dequantizePackedTypes,
       .shapes = dequantizePackedShapes});
}

}  // namespace linnet
