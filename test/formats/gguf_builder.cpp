#include "gguf_builder.h"

#include <iterator>

#include "base/arithmetic.h"

namespace linnet::test {

GgufValue ggufInteger(uint32_t number) {
  return {GgufType::kUInt32, ggufBytes(number)};
}

GgufValue ggufReal(float number) {
  return {GgufType::kFloat32, ggufBytes(number)};
}

GgufValue ggufText(const std::string& text) {
  return {GgufType::kString, ggufBytes<uint64_t>(text.size()) + text};
}

GgufValue ggufArray(GgufType type, const std::vector<GgufValue>& items) {
  GgufValue array{GgufType::kArray, ggufBytes(type) + ggufBytes<uint64_t>(items.size())};
  for (const GgufValue& item : items) {
    array.bytes += item.bytes;
  }
  return array;
}

GgufTensor ggufMatrix(int64_t rows, int64_t depth, GgmlType type) {
  const Constant weights = randomTensor({rows, depth}, rows + depth);
  GgufTensor matrix{{depth, rows}, type};
  for (int64_t index = 0; index < weights.count(); ++index) {
    if (type != GgmlType::kQ8_0) {
      const DataType stored = type == GgmlType::kF16 ? kFloat16 : kFloat32;
      matrix.bytes += contentOf(Constant::scalar(stored, weights.real(index)));
      continue;
    }
    if (index % 32 == 0) {
      matrix.bytes += contentOf(Constant::scalar(kFloat16, 0.01));
    }
    matrix.bytes += static_cast<char>(static_cast<int8_t>(100 * weights.real(index)));
  }
  return matrix;
}

GgufFile::GgufFile(const std::string& architecture, uint32_t width, GgmlType type)
    : headSize(width / 2),
      keys{{"general.architecture", ggufText(architecture)},
           {architecture + ".block_count", ggufInteger(1)},
           {architecture + ".context_length", ggufInteger(64)},
           {architecture + ".embedding_length", ggufInteger(width)},
           {architecture + ".feed_forward_length", ggufInteger(width)},
           {architecture + ".attention.head_count", ggufInteger(2)},
           {architecture + ".attention.head_count_kv", ggufInteger(1)},
           {architecture + ".attention.layer_norm_rms_epsilon", ggufReal(1e-5F)}} {
  tensors["token_embd.weight"] = ggufMatrix(4, width, type);
  for (const char* name : {"attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
    tensors[concat("blk.0.", name, ".weight")] = ggufMatrix(width, width, type);
  }
  for (const char* name : {"blk.0.attn_k.weight", "blk.0.attn_v.weight"}) {
    tensors[name] = ggufMatrix(headSize, width, type);
  }
  for (const char* name : {"blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"}) {
    tensors[concat(name, ".weight")] = ggufMatrix(1, width);
  }
  if (architecture == "qwen3") {
    tensors["blk.0.attn_q_norm.weight"] = ggufMatrix(1, headSize);
    tensors["blk.0.attn_k_norm.weight"] = ggufMatrix(1, headSize);
  }
}

std::string GgufFile::bytes() const {
  const auto padded = [&](std::string text) {
    text.resize(roundUp(std::ssize(text), alignment));
    return text;
  };
  std::string header = "GGUF" + ggufBytes(version) + ggufBytes<uint64_t>(tensors.size()) +
                       ggufBytes<uint64_t>(keys.size());
  for (const auto& [key, value] : keys) {
    header += ggufText(key).bytes + ggufBytes(value.type) + value.bytes;
  }
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    data = padded(std::move(data));
    header += ggufText(name).bytes + ggufBytes<uint32_t>(tensor.sizes.size());
    for (const int64_t size : tensor.sizes) {
      header += ggufBytes(size);
    }
    header += ggufBytes(tensor.type) + ggufBytes<int64_t>(tensor.offset.value_or(data.size()));
    data += tensor.bytes;
  }
  return padded(header) + data;
}

std::vector<Constant> GgufFile::inputs() const {
  const Dims past{1, 1, 1, headSize};
  return {int64s({1, 2}, {3, 1}), randomTensor(past, 1), randomTensor(past, 2)};
}

}  // namespace linnet::test
