/// Memory taken straight from the system, so that giving it back really does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace linnet {

int64_t pageBytes();

/// At least `bytes` of zeros, in whole pages. Large sizes are aligned for huge pages and ask for
/// them: they fault in several times faster, spare the TLB, and spread evenly over a cache's sets.
std::span<std::byte> mapPages(int64_t bytes);

/// Takes any range of whole pages.
void unmapPages(std::span<std::byte> pages);

/// Frees the whole pages within a part of a mapping. They stay mapped, but may lose their contents.
void discardPages(std::span<std::byte> memory);

/// Undoes the request for huge pages, for those that are touched from now on.
void avoidHugePages(std::span<std::byte> pages);

/// Has the end of a mapping take small pages, so that what mapPages added never becomes resident.
/// Memory that is too small for huge pages is left alone, so it need not be a mapping.
void avoidHugeTail(std::span<std::byte> memory);

/// Unmaps the pages along with the last copy of the pointer.
std::shared_ptr<std::byte> ownPages(std::span<std::byte> pages);

}  // namespace linnet
