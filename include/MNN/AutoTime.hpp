#pragma once

#include <MNN/MNNDefine.h>
#include <stdint.h>

#include <chrono>
#include <string>

namespace MNN {

class Timer {
 public:
  Timer() { reset(); }

  void reset() { start_ = now(); }
  uint64_t durationInUs() const { return now() - start_; }

  /// When it was last reset, in microseconds.
  uint64_t current() const { return start_; }

 private:
  static uint64_t now() {
    const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::microseconds>(elapsed).count();
  }

  uint64_t start_ = 0;
};

/// Prints how long it lived.
class AutoTime : public Timer {
 public:
  AutoTime(int line, const char* function) : line_(line), function_(function) {}
  AutoTime(const AutoTime&) = delete;
  AutoTime& operator=(const AutoTime&) = delete;

  ~AutoTime() {
    MNN_PRINT("%s:%d took %.3f ms\n", function_.c_str(), line_,
              static_cast<double>(durationInUs()) / 1000);
  }

 private:
  int line_;
  std::string function_;
};

}  // namespace MNN

#ifdef MNN_OPEN_TIME_TRACE
#define AUTOTIME MNN::AutoTime mnnAutoTime(__LINE__, __func__)
#else
#define AUTOTIME
#endif
