#include "formats/gguf/tensor_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <string_view>

#include "base/arithmetic.h"

namespace linnet::gguf {
namespace {

/// By their numbers in ggml. Some are retired, but files of them are still about.
constexpr auto kTensorTypeNames = std::to_array<const char*>({
    "F32",   "F16",        "Q4_0",       "Q4_1",       "Q4_2",     "Q4_3",     "Q5_0",
    "Q5_1",  "Q8_0",       "Q8_1",       "Q2_K",       "Q3_K",     "Q4_K",     "Q5_K",
    "Q6_K",  "Q8_K",       "IQ2_XXS",    "IQ2_XS",     "IQ3_XXS",  "IQ1_S",    "IQ4_NL",
    "IQ3_S", "IQ2_S",      "IQ4_XS",     "I8",         "I16",      "I32",      "I64",
    "F64",   "IQ1_M",      "BF16",       "Q4_0_4_4",   "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",
    "TQ2_0", "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",    "NVFP4",    "Q1_0",
    "Q2_0",  "F8_E4M3",
});

std::string nameOfTensorType(uint32_t type) {
  return type < kTensorTypeNames.size() ? kTensorTypeNames[type] : concat("type ", type);
}

/// A matrix with only its form set, whose type is kUndefined if that is not supported.
StoredMatrix formOf(uint32_t type) {
  const std::string name = nameOfTensorType(type);
  if (const BlockTraits* blocks = findBlockFormat(name)) {
    return {kUInt8, blocks};
  }
  if (name == "F32") {
    return {kFloat32};
  }
  if (name == "F16") {
    return {kFloat16};
  }
  return {name == "BF16" ? kBFloat16 : kUndefined};
}

/// Adds an item to a list in a message, which stays short however many there are.
void addToList(std::string& list, const std::string& item) {
  constexpr size_t kLongest = 200;
  if (!list.ends_with("...")) {
    list += list.empty() ? item : concat(", ", list.size() < kLongest ? item : "...");
  }
}

void refuseUnsupportedTypes(const Header& header) {
  std::set<std::string, std::less<>> seen;
  std::string list;
  for (const auto& [name, entry] : header.tensors) {
    const std::string type = nameOfTensorType(entry.type);
    if (formOf(entry.type).type == kUndefined && seen.insert(type).second) {
      addToList(list, type);
    }
  }
  requireSupported(list.empty(), "the model has tensors of a type that is not supported: ", list,
                   ". Those that are: F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K "
                   "and Q6_K");
}

int64_t alignmentOf(const Header& header) {
  constexpr int64_t kUsualAlignment = 32;
  const std::string key = "general.alignment";
  if (!header.metadata.contains(key)) {
    return kUsualAlignment;
  }
  const double given = header.numbers.contains(key) ? header.numbers.at(key) : 0;
  const auto alignment = saturate<uint32_t>(given);
  require(alignment == given && std::has_single_bit(alignment), key, " is ",
          quote(header.metadata.at(key)), "; expected a power of two");
  return alignment;
}

int64_t rowBytesOf(const std::string& name, const StoredMatrix& form, int64_t depth) {
  if (form.blocks == nullptr) {
    return byteSize(form.type, depth);
  }
  require(depth % form.blocks->weights == 0, "tensor ", quote(name), " has rows of ", depth,
          " weights, but a block of ", form.blocks->name, " holds ", form.blocks->weights);
  return checkedMultiply(depth / form.blocks->weights, form.blocks->bytes);
}

}  // namespace

Constant StoredMatrix::view(const Blob& file) const {
  return {type, {rows, rowBytes / sizeOf(type)}, file.slice(offset, rows * rowBytes)};
}

TensorTable::TensorTable(const Header& header, int64_t fileSize) : header_(header) {
  refuseUnsupportedTypes(header);
  const int64_t alignment = alignmentOf(header);
  const int64_t start = roundUp(header.size, alignment);
  std::map<int64_t, int64_t> ends;
  for (const auto& [name, entry] : header.tensors) {
    require(elementCount(entry.dims) > 0, "tensor ", quote(name), " is empty");
    StoredMatrix& matrix = matrices_[name] = formOf(entry.type);
    matrix.rows = elementCount(entry.dims, 0, entry.dims.size() - 1);
    matrix.rowBytes = rowBytesOf(name, matrix, entry.dims.back());
    matrix.offset = checkedAdd(start, entry.offset);
    const int64_t end = checkedAdd(matrix.offset, checkedMultiply(matrix.rows, matrix.rowBytes));
    require(entry.offset % alignment == 0 && ends.emplace(matrix.offset, end).second,
            "the file is damaged: tensor ", quote(name), " is misplaced");
  }
  // If tensors could share bytes, a small file could stand for a vast model.
  int64_t reached = 0;
  for (const auto& [offset, end] : ends) {
    require(offset >= reached, "the file is damaged: its tensors overlap");
    reached = end;
  }
  require(reached <= fileSize, "the file is cut short: it has ", fileSize,
          " bytes, but its tensors need ", reached);
}

int64_t TensorTable::rowsOf(const std::string& name) const {
  require(has(name), "the model lacks the tensor ", quote(name));
  return matrices_.at(name).rows;
}

StoredMatrix TensorTable::takeMatrix(const std::string& name, int64_t rows, int64_t depth) {
  require(has(name), "the model lacks the tensor ", quote(name));
  const Dims& dims = header_.tensors.at(name).dims;
  const Dims expected{rows, depth};
  require(dims == expected, "tensor ", quote(name), " has the shape ", dims,
          ", but the model's keys ask for ", expected);
  return matrices_.extract(name).mapped();
}

StoredMatrix TensorTable::takeVector(const std::string& name, int64_t size) {
  const StoredMatrix vector = takeMatrix(name, 1, size);
  requireSupported(vector.blocks == nullptr, "tensor ", quote(name),
                   " is in blocks, which is supported only for matrices");
  return vector;
}

std::optional<StoredMatrix> TensorTable::takeVectorIfAny(const std::string& name, int64_t size) {
  return has(name) ? std::optional(takeVector(name, size)) : std::nullopt;
}

void TensorTable::refuseTheRest() const {
  std::string list;
  for (const auto& [name, matrix] : matrices_) {
    addToList(list, quote(name));
  }
  requireSupported(list.empty(),
                   "the model has tensors that its architecture does not use: ", list);
}

}  // namespace linnet::gguf
