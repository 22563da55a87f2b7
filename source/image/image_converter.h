#pragma once

#include <linnet/image.h>

#include "backend/cpu/kernels/kernels.h"

namespace linnet::image {

/// linnet::convertImage on the kernels of one tier. It throws a Failure.
void convertWith(const kernels::Kernels& kernels, const ImageView& source,
                 const MutableTensorView& target, const ImageOptions& options);

}  // namespace linnet::image
