#pragma once

#include <MNN/Matrix.h>
#include <linnet/image.h>

namespace MNN::CV {

linnet::ImageTransform toTransform(const Matrix& matrix);

}  // namespace MNN::CV
