#include "support/guarded_array.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace linnet::test {

std::shared_ptr<void> allocateGuarded(size_t size) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (size + page - 1) / page * page;
  void* mapping =
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }
  std::byte* guard = static_cast<std::byte*>(mapping) + usable;
  mprotect(guard, page, PROT_NONE);
  return {guard - size, [=](void*) { munmap(mapping, usable + page); }};
}

}  // namespace linnet::test
