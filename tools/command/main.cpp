#include <exception>
#include <new>

#include "command/command_line.h"
#include "command/failure.h"
#include "command/terminal.h"
#include "system/process.h"

int main(int argumentCount, char** arguments) {
  namespace command = linnet::command;
  linnet::surviveFileSizeLimit();
  try {
    return command::runCommandLine(argumentCount, arguments);
  } catch (const linnet::Failure& failure) {
    command::printMessage(failure.what());
    const bool wrongUsage = failure.error().code() == linnet::ErrorCode::kBadOption;
    return wrongUsage ? command::kExitWrongUsage : command::kExitRefused;
  } catch (const std::bad_alloc&) {
    command::printMessage("out of memory");
  } catch (const std::exception& error) {
    command::printMessage(error.what());
  }
  return command::kExitRefused;
}
