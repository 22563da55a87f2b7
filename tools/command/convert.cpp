#include "command/failure.h"
#include "command/native_file.h"
#include "command/subcommands.h"

namespace linnet::command {

ExitStatus convertModel(const Options& options) {
  checkNativePath(options.convertedPath);
  writeNativeFile(unwrap(Interpreter::fromFile(options.models.front(), options.loading)),
                  options.convertedPath);
  return kExitSuccess;
}

}  // namespace linnet::command
