#include <linnet/interpreter.h>

#include <filesystem>

#include "command/failure.h"
#include "command/formatting.h"
#include "command/subcommands.h"
#include "command/terminal.h"

namespace linnet::command {

ExitStatus convertModel(const Options& options) {
  const std::string& path = options.convertedPath;
  // This also keeps swapped arguments from replacing the source model.
  if (!path.ends_with(".lnn")) {
    fail(ErrorCode::kBadOption, "the output ", quote(path), " must have a name that ends in .lnn");
  }
  const Interpreter model = unwrap(Interpreter::fromFile(options.models.front()));
  unwrap(model.save(path));
  print(concat("wrote ", printable(path), " (", describeBytes(std::filesystem::file_size(path)),
               ")\n"));
  return kExitSuccess;
}

}  // namespace linnet::command
