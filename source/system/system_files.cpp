#include "system/system_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/file_descriptor.h"
#include "system/affinity.h"

namespace linnet {

std::string readSystemFile(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block{};
  while (file.valid()) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count <= 0) {
      break;
    }
    text.append(block.data(), count);
  }
  if (text.ends_with('\n')) {
    text.pop_back();
  }
  return text;
}

int64_t leadingNumber(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::vector<std::string_view> splitFields(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    fields.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return fields;
}

std::vector<int> parseCpuList(std::string_view text) {
  std::vector<int> cpus;
  for (const std::string_view range : splitFields(text, ',')) {
    if (range.empty() || range.front() < '0' || range.front() > '9') {
      continue;
    }
    const std::vector<std::string_view> ends = splitFields(range, '-');
    const int64_t last = std::min<int64_t>(leadingNumber(ends.back()), kMaxCpus - 1);
    for (int64_t cpu = leadingNumber(ends.front()); cpu <= last; ++cpu) {
      cpus.push_back(static_cast<int>(cpu));
    }
  }
  return cpus;
}

}  // namespace linnet
