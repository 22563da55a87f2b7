#pragma once

#include <stddef.h>
#include <stdint.h>

/// Whichever is asked for, the model runs on the CPU.
enum MNNForwardType {
  MNN_FORWARD_CPU = 0,
  MNN_FORWARD_METAL,
  MNN_FORWARD_CUDA,
  MNN_FORWARD_OPENCL,
  MNN_FORWARD_AUTO,
  MNN_FORWARD_NN,
  MNN_FORWARD_OPENGL,
  MNN_FORWARD_VULKAN,
  MNN_FORWARD_USER_0,
  MNN_FORWARD_USER_1,
  MNN_FORWARD_HEXAGON,
  MNN_FORWARD_USER_3,
  MNN_FORWARD_ALL,
  MNN_FORWARD_CPU_EXTENSION,
  MNN_FORWARD_MUSA = 15,
  MNN_FORWARD_USER_2 = MNN_FORWARD_HEXAGON,
};

/// Flags for ScheduleConfig::mode. They have no effect on the CPU.
enum MNNGpuMode {
  MNN_GPU_TUNING_NONE = 1 << 0,
  MNN_GPU_TUNING_HEAVY = 1 << 1,
  MNN_GPU_TUNING_WIDE = 1 << 2,
  MNN_GPU_TUNING_NORMAL = 1 << 3,
  MNN_GPU_TUNING_FAST = 1 << 4,
  MNN_GPU_MEMORY_BUFFER = 1 << 6,
  MNN_GPU_MEMORY_IMAGE = 1 << 7,
  MNN_GPU_RECORD_OP = 1 << 8,
  MNN_GPU_RECORD_BATCH = 1 << 9,
};

namespace MNN {

/// Each mode maps to Linnet's of the same name. Precision_Low allows fp16.
struct BackendConfig {
  enum MemoryMode { Memory_Normal, Memory_High, Memory_Low };
  enum PowerMode { Power_Normal, Power_High, Power_Low };
  enum PrecisionMode { Precision_Normal, Precision_High, Precision_Low, Precision_Low_BF16 };

  MemoryMode memory = Memory_Normal;
  PowerMode power = Power_Normal;
  PrecisionMode precision = Precision_Normal;

  /// Neither is read.
  union {
    void* sharedContext = nullptr;
    size_t flags;
  };
};

}  // namespace MNN
