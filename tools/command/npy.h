/// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <linnet/tensor.h>

#include <string_view>

#include "system/files.h"

namespace linnet::command {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads booleans, integers and floats, in C or Fortran order and either byte order.
Tensor readNpy(std::string_view file);

/// Types that NumPy lacks are widened: bfloat16 to float32, and 4-bit integers to 8 bits.
void writeNpy(const TensorView& tensor, AtomicFile& file);

}  // namespace linnet::command
