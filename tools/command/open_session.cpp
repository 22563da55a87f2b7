#include "command/open_session.h"

#include "command/failure.h"
#include "command/formatting.h"
#include "command/terminal.h"

namespace linnet::command {

Session openSession(const Interpreter& model, const Options& options) {
  SessionOptions settings = options.session;
  settings.runtime = unwrap(Runtime::create(options.runtime));
  Session session = unwrap(model.createSession(settings));
  if (session.precision() != settings.precision) {
    printMessage(concat(describePrecision(settings.precision), " is not available; using ",
                        describePrecision(session.precision())));
  }
  return session;
}

}  // namespace linnet::command
