/// The macros that MNN's programs use. Like all of this folder, it needs only C++11.
#pragma once

#include <assert.h>
#include <stdio.h>

#define MNN_PUBLIC __attribute__((visibility("default")))

/// The release of MNN whose interface these headers follow.
#define MNN_VERSION_MAJOR 3
#define MNN_VERSION_MINOR 6
#define MNN_VERSION_PATCH 1
#define MNN_VERSION "3.6.1"

#define MNN_PRINT(...) printf(__VA_ARGS__)
#define MNN_ERROR(...) printf(__VA_ARGS__)

#ifdef DEBUG
#define MNN_ASSERT(condition) assert(condition);
#else
#define MNN_ASSERT(condition)
#endif

#define FUNC_PRINT_ALL(value, conversion) \
  MNN_PRINT("%s:%d: %s is %" #conversion "\n", __func__, __LINE__, #value, value);
#define FUNC_PRINT(value) FUNC_PRINT_ALL(static_cast<int>(value), d)
