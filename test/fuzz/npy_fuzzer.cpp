#include <cstdint>
#include <string_view>

#include "command/failure.h"
#include "command/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(bytes), size);
  try {
    if (file.starts_with(linnet::command::kNpyMagic)) {
      linnet::command::readNpy(file);
    }
  } catch (const linnet::Failure&) {
    // A refusal is the right answer to most inputs.
  }
  return 0;
}
