#include "command/native_file.h"

#include <filesystem>

#include "command/failure.h"
#include "command/formatting.h"
#include "command/terminal.h"

namespace linnet::command {

void checkNativePath(const std::string& path) {
  if (!path.ends_with(".lnn")) {
    fail(ErrorCode::kBadOption, "the output ", quote(path), " must have a name that ends in .lnn");
  }
}

void writeNativeFile(const Interpreter& model, const std::string& path) {
  unwrap(model.save(path));
  print(concat("wrote ", printable(path), " (", describeBytes(std::filesystem::file_size(path)),
               ")\n"));
}

}  // namespace linnet::command
