/// The types in which MNN's interface describes a tensor's elements and memory.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <type_traits>

enum halide_type_code_t {
  halide_type_int,
  halide_type_uint,
  halide_type_float,
  halide_type_handle,
  halide_type_bfloat,
};

struct halide_type_t {
  halide_type_t() = default;
  halide_type_t(halide_type_code_t kind, uint8_t width, uint16_t count = 1)
      : code(kind), bits(width), lanes(count) {}

  int bytes() const { return (bits + 7) / 8; }

  bool operator==(const halide_type_t& other) const {
    return code == other.code && bits == other.bits && lanes == other.lanes;
  }
  bool operator!=(const halide_type_t& other) const { return !(*this == other); }

  halide_type_code_t code = halide_type_int;
  uint8_t bits = 0;
  uint16_t lanes = 0;
};

template <typename T>
halide_type_t halide_type_of() {
  if (std::is_pointer<T>::value) {
    return {halide_type_handle, 64};
  }
  if (std::is_floating_point<T>::value) {
    return {halide_type_float, 8 * sizeof(T)};
  }
  return {std::is_signed<T>::value ? halide_type_int : halide_type_uint,
          std::is_same<T, bool>::value ? 1 : 8 * sizeof(T)};
}

struct halide_dimension_t {
  int32_t min;
  int32_t extent;
  int32_t stride;  ///< In elements.
  uint32_t flags;
};

struct halide_buffer_t {
  uint64_t device;  ///< Always 0.
  uint8_t* host;
  uint64_t flags;
  halide_type_t type;
  int32_t dimensions;
  halide_dimension_t* dim;
};
