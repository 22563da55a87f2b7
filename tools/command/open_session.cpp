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
    printMessage(concat("this CPU has no ", describePrecision(settings.precision),
                        " arithmetic; weights are kept in ",
                        describePrecision(session.weightPrecision()), " and widened to ",
                        describePrecision(session.precision())));
  }
  return session;
}

}  // namespace linnet::command
