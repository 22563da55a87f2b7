#include <csignal>
#include <exception>
#include <new>

#include "command/command_line.h"
#include "command/failure.h"
#include "command/terminal.h"

int main(int argumentCount, char** arguments) {
  namespace command = linnet::command;
  // A file size limit then fails the write, which is reported, and does not kill the process.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    return command::runCommandLine(argumentCount, arguments);
  } catch (const command::Failure& failure) {
    command::printMessage(failure.what());
    const bool wrongUsage = failure.code() == linnet::ErrorCode::kBadOption;
    return wrongUsage ? command::kExitWrongUsage : command::kExitRefused;
  } catch (const std::bad_alloc&) {
    command::printMessage("out of memory");
  } catch (const std::exception& error) {
    command::printMessage(error.what());
  }
  return command::kExitRefused;
}
