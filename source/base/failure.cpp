#include "base/failure.h"

namespace linnet {

void throwFailure(ErrorCode code, std::initializer_list<TextPiece> message) {
  throw Failure(Error(code, joinPieces(message)));
}

void throwWithin(const Failure& cause, std::initializer_list<TextPiece> subject) {
  fail(cause.error().code(), joinPieces(subject), ": ", cause.error().message());
}

}  // namespace linnet
