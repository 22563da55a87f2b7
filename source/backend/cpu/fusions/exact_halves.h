#pragma once

#include "backend/cpu/kernels/product.h"
#include "graph/graph.h"

namespace linnet::cpu {

/// The format in which a product's float32 weights are packed without loss.
kernels::WeightFormat exactFormatOf(const Node& product);
void setExactFormat(Node& product, kernels::WeightFormat format);

/// Whether these are float32 weights that float16 holds exactly.
bool fitsFloat16(const Constant& weights);

}  // namespace linnet::cpu
