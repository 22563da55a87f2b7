/// Memory taken straight from the system, so that giving it back really does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace linnet {

int64_t pageBytes();

/// At least `bytes` of zeros, in whole pages. Large sizes are aligned for huge pages and ask for
/// them: they fault in several times faster, spare the TLB, and spread evenly over a cache's sets.
std::span<std::byte> mapPages(int64_t bytes);

/// Takes any run of whole pages.
void unmapPages(std::span<std::byte> pages);

/// Frees the whole pages within a part of a mapping. They stay mapped, but may lose their contents.
void discardPages(std::span<std::byte> memory);

/// Undoes the request for huge pages, for those that are touched from now on.
void avoidHugePages(std::span<std::byte> pages);

/// Unmaps the pages along with the last copy of the pointer.
std::shared_ptr<std::byte> ownPages(std::span<std::byte> pages);

/// Sizes an empty file and maps it for writing. The disk space is taken at once, so that a full
/// disk is a kIo failure that names `folder`, and not a signal at some later write.
std::shared_ptr<std::byte> mapNewFile(int descriptor, int64_t bytes, const std::string& folder);

/// The same for a file with no name, which vanishes even if the process is killed.
std::shared_ptr<std::byte> mapTemporaryFile(const std::string& folder, int64_t bytes);

}  // namespace linnet
