/// A .mnn file leaves out its empty lists and texts. These read an absent one as empty.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "mnn_generated.h"

namespace linnet::mnn {

template <typename T>
int64_t sizeOfList(const flatbuffers::Vector<T>* list) {
  return list != nullptr ? list->size() : 0;
}

template <typename T>
std::span<const T> elementsOf(const flatbuffers::Vector<T>* list) {
  static_assert(sizeof(T) <= sizeof(flatbuffers::uoffset_t), "wider elements may be misaligned");
  return list != nullptr ? std::span(list->data(), list->size()) : std::span<const T>();
}

template <typename T>
std::span<const std::byte> bytesOf(const flatbuffers::Vector<T>* list) {
  return list != nullptr ? std::as_bytes(std::span(list->Data(), list->size() * sizeof(T)))
                         : std::span<const std::byte>();
}

inline std::string_view textOf(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : std::string_view();
}

}  // namespace linnet::mnn
