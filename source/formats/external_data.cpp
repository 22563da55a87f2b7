#include "formats/external_data.h"

#include <algorithm>
#include <iterator>
#include <system_error>
#include <vector>

#include "base/arithmetic.h"
#include "formats/foreign_file.h"

namespace linnet {
namespace {

namespace fs = std::filesystem;

bool liesWithin(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

/// With the links among its folders resolved, but not its own. Empty if that fails.
fs::path inRealFolder(const fs::path& file) {
  std::error_code error;
  const fs::path folder = fs::canonical(file.has_parent_path() ? file.parent_path() : ".", error);
  return error ? fs::path() : folder / file.filename();
}

/// Where one link leads. Empty if it is no link.
fs::path followOnce(const fs::path& link) {
  std::error_code error;
  const fs::path target = fs::read_symlink(link, error);
  return error ? fs::path() : inRealFolder(link.parent_path() / target);
}

/// Whether this is a file of a Hugging Face cache. REPOSITORY/snapshots/REVISION/NAME is a link to
/// REPOSITORY/blobs/TAG. That is the file itself, or a link into a marked folder `blobs` which all
/// the repositories of the cache share.
bool isSnapshotLink(const fs::path& link) {
  const fs::path blob = followOnce(link);
  const fs::path repository = blob.parent_path().parent_path();
  if (blob.parent_path().filename() != "blobs" || !liesWithin(link, repository / "snapshots")) {
    return false;
  }
  std::error_code error;
  const fs::path file = fs::canonical(blob, error);
  const fs::path shared = repository.parent_path() / "blobs";
  return file == blob ||
         (liesWithin(file, shared) && fs::exists(shared / ".huggingface-shared-blobs", error));
}

/// The model's path, and those that its links lead through. The blobs of a cache are left out, as
/// their neighbours belong to other models.
std::vector<fs::path> pathsToModel(const fs::path& model) {
  constexpr size_t kMostLinks = 40;  // As many as Linux follows.
  std::vector<fs::path> paths;
  for (fs::path next = inRealFolder(model); !next.empty() && paths.size() <= kMostLinks;) {
    paths.push_back(next);
    next = isSnapshotLink(next) ? fs::path() : followOnce(next);
  }
  return paths;
}

}  // namespace

BlobPtr ExternalData::read(const ExternalPlace& place, int64_t size) {
  const std::string name = nameOf(place);
  BlobPtr& file = byName_[name];
  if (!file) {
    // One file can be spelt in any number of ways.
    const std::string path = resolve(place);
    BlobPtr& opened = byPath_[path];
    if (!opened) {
      opened = open_(path);
      fileBytes_ += static_cast<int64_t>(opened->size());
    }
    file = opened;
  }
  // Some writers give a length of 0 for one that they do not state.
  const int64_t length = place.length.value_or(0);
  require(length == 0 || length == size, "its external data has length ", length, "; expected ",
          size);
  if (const int64_t end = checkedAdd(place.offset, size); std::cmp_greater(end, file->size())) {
    const std::string_view kind = recognizeForeignFile(headOf(*file)->bytes());
    fail(ErrorCode::kInvalidModel, "the external data file ", quote(name), " has ", file->size(),
         " bytes where at least ", end, " were expected: it is ",
         kind.empty() ? "cut short" : kind);
  }
  return file->slice(place.offset, size);
}

std::string ExternalData::nameOf(const ExternalPlace& place) const {
  return concat(place.followsModelName ? model_.filename().string() : "", place.location);
}

std::string ExternalData::resolve(const ExternalPlace& place) const {
  const std::string name = nameOf(place);
  require(!name.empty() && name.find('\0') == std::string::npos,
          "its external data has the malformed location ", quote(name));
  const auto requireInside = [&](bool inside) {
    require(inside, "the external data file ", quote(name), " lies outside the model's folder");
  };
  // Checked before any look at the disk, so that an error cannot tell whether such a file exists.
  const fs::path relative = fs::path(name).lexically_normal();
  requireInside(relative.is_relative() && *relative.begin() != "..");
  if (model_.empty()) {
    fail(ErrorCode::kBadOption, "its data is in the external file ", quote(name),
         ", but no externalDataFolder was given");
  }

  const std::vector<fs::path> models = pathsToModel(model_);
  const auto beside = [&](const fs::path& model) {
    return place.followsModelName ? fs::path(concat(model.string(), place.location))
                                  : model.parent_path() / relative;
  };
  for (const fs::path& candidate : models) {
    std::error_code error;
    const fs::path file = fs::canonical(beside(candidate), error);
    if (error == std::errc::no_such_file_or_directory) {
      continue;
    }
    if (error) {
      fail(ErrorCode::kIo, "the external data file ", quote(name),
           " cannot be read: ", error.message());
    }
    requireInside(std::ranges::any_of(models, [&](const fs::path& model) {
      const fs::path link = inRealFolder(beside(model));
      return liesWithin(file, model.parent_path()) ||
             (liesWithin(link, model.parent_path()) && isSnapshotLink(link) &&
              fs::canonical(link, error) == file);
    }));
    return file;
  }
  fail(ErrorCode::kIo, "the external data file ", quote(name), " is missing from the folder ",
       quote(model_.has_parent_path() ? model_.parent_path().string() : "."));
}

}  // namespace linnet
