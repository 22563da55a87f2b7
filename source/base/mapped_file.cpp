#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "base/failure.h"
#include "base/file_descriptor.h"

namespace linnet {
namespace {

[[noreturn]] void failToRead(const std::string& path, const std::string& cause) {
  fail(ErrorCode::kIo, "cannot read ", quote(path), ": ", cause);
}

}  // namespace

BlobPtr mapFile(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) {
    failToRead(path, errno == ENOENT ? "no such file" : std::generic_category().message(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    failToRead(path,
               S_ISDIR(status.st_mode) ? "it is a folder, not a file" : "it is not a regular file");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) {
    return Blob::copyOf({});
  }
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) {
    failToRead(path, std::generic_category().message(errno));
  }
  std::shared_ptr<const void> mapping(address, [size](void* start) { munmap(start, size); });
  return std::make_shared<Blob>(std::span(static_cast<const std::byte*>(address), size),
                                std::move(mapping), Blob::Backing::kMappedFile);
}

}  // namespace linnet
