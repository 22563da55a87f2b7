#pragma once

#include <vector>

#include "backend/cpu/kernels/quantized.h"
#include "backend/cpu/ops/conv/conv_geometry.h"

namespace linnet::cpu {

/// Hands the rows of a node's output to the threads.
class ByteWindow {
 public:
  ByteWindow(Context& context, const ConvGeometry& geometry, uint8_t padding)
      : geometry_(geometry),
        padding_(padding),
        lineBytes_(geometry.width().input * geometry.inputChannels),
        paddingLine_(geometry.readsPadding() ? lineBytes_ : 0, padding),
        inputRows_(context.workerScratch<const uint8_t*>(geometry.height().kernel)) {}

  void forEachRow(const RunContext& run,
                  FunctionRef<void(const kernels::ByteWindowRow&)> body) const;

 private:
  ConvGeometry geometry_;
  uint8_t padding_;
  int64_t lineBytes_;
  std::vector<uint8_t> paddingLine_;
  Scratch<const uint8_t*> inputRows_;
};

}  // namespace linnet::cpu
