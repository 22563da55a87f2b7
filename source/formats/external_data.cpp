#include "formats/external_data.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <system_error>

#include "base/arithmetic.h"
#include "base/mapped_file.h"
#include "formats/foreign_file.h"

namespace linnet {
namespace {

using std::filesystem::path;

bool liesWithin(const path& file, const path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

bool isBlobOfSameRepository(const path& file, const path& folder) {
  const path blobs = file.parent_path();
  return blobs.filename() == "blobs" && liesWithin(folder, blobs.parent_path() / "snapshots");
}

}  // namespace

BlobPtr ExternalData::read(const ExternalPlace& place, int64_t size) {
  auto entry = files_.find(place.location);
  if (entry == files_.end()) {
    entry = files_.emplace(place.location, mapFile(resolve(place.location))).first;
    mappedBytes_ += std::ssize(entry->second->bytes());
  }
  const int64_t length = place.length.value_or(size);
  require(length == size, "its external data has length ", length, "; expected ", size);
  const std::span<const std::byte> bytes = entry->second->bytes();
  if (const int64_t end = checkedAdd(place.offset, size); end > std::ssize(bytes)) {
    const std::string_view kind = recognizeForeignFile(bytes);
    fail(ErrorCode::kInvalidModel, "the external data file ", quote(place.location), " has ",
         bytes.size(), " bytes where at least ", end, " were expected: it is ",
         kind.empty() ? "cut short" : kind);
  }
  return entry->second->slice(bytes.subspan(place.offset, size));
}

std::string ExternalData::resolve(std::string_view location) const {
  require(!location.empty() && location.find('\0') == std::string_view::npos,
          "its external data has the malformed location ", quote(location));
  const auto requireInside = [&](bool inside) {
    require(inside, "the external data file ", quote(location), " lies outside the model's folder");
  };
  // Checked before any look at the disk, so that an error cannot tell whether such a file exists.
  const path relative = path(location).lexically_normal();
  requireInside(relative.is_relative() && *relative.begin() != "..");
  if (folder_.empty()) {
    fail(ErrorCode::kBadOption, "its data is in the external file ", quote(location),
         ", but no externalDataFolder was given");
  }
  std::error_code error;
  const path folder = std::filesystem::canonical(folder_, error);
  const path file = error ? path() : std::filesystem::canonical(folder / relative, error);
  if (error) {
    fail(ErrorCode::kIo, "the external data file ", quote(location),
         error == std::errc::no_such_file_or_directory
             ? concat(" is missing from the folder ", quote(folder_))
             : concat(" cannot be read: ", error.message()));
  }
  requireInside(liesWithin(file, folder) || isBlobOfSameRepository(file, folder));
  return file;
}

}  // namespace linnet
