/// Loads any bytes as a model, and runs it under a memory budget. The outcome must be a result or
/// an ordinary error.
#include <linnet/linnet.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <mutex>
#include <random>
#include <thread>

namespace linnet {
namespace {

constexpr size_t kBudget = size_t{16} << 20;

template <typename Outcome>
bool succeeded(const Outcome& outcome) {
  if (!outcome && outcome.error().code() == ErrorCode::kInternal) {
    std::fprintf(stderr, "%s\n", outcome.error().message().c_str());
    std::abort();
  }
  return outcome.ok();
}

/// A valid model can loop for ever, so runs that take long are cancelled.
class Watchdog {
 public:
  void watch(Session* session) {
    const std::lock_guard lock(mutex_);
    session_ = session;
  }

 private:
  void patrol(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
      const std::lock_guard lock(mutex_);
      if (session_ != nullptr) {
        session_->cancel();
      }
    }
  }

  std::mutex mutex_;
  Session* session_ = nullptr;
  std::jthread thread_{[this](const std::stop_token& stop) { patrol(stop); }};
};

/// Small whole numbers, which serve as data, indices and sizes alike.
bool feed(Session& session, size_t index, const TensorInfo& input, std::minstd_rand& random) {
  std::vector<int64_t> sizes;
  for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(2))) {
    sizes.push_back(axis.size.value_or(random() % 9));
  }
  const Shape shape(sizes);
  if (!shape.valid() || shape.elementCount() > int64_t{1} << 16) {
    return false;
  }
  const bool isSigned = nameOf(input.type).front() != 'u' && input.type != DataType::kBool;
  std::vector<int32_t> values(shape.elementCount());
  for (int32_t& value : values) {
    value = static_cast<int32_t>(isSigned ? random() % 6 - 1 : random() % 2);
  }
  return succeeded(session.setInput(index, TensorView(values, shape)));
}

void exercise(std::span<const std::byte> bytes) {
  static const Runtime runtime = *Runtime::create({.threads = 1});
  static Watchdog watchdog;
  const Result<Interpreter> model = Interpreter::fromBuffer(bytes);
  if (!succeeded(model)) {
    return;
  }
  std::minstd_rand random(bytes.size());
  Result<Session> session = model->createSession({.precision = static_cast<Precision>(random() % 3),
                                                  .memory = static_cast<MemoryMode>(random() % 2),
                                                  .memoryLimit = kBudget,
                                                  .runtime = runtime,
                                                  .seed = 1,
                                                  .optimize = random() % 8 != 0});
  if (!succeeded(session)) {
    return;
  }
  for (size_t index = 0; index < model->inputs().size(); ++index) {
    if (!feed(*session, index, model->inputs()[index], random)) {
      return;
    }
  }
  watchdog.watch(&*session);
  succeeded(session->run());
  watchdog.watch(nullptr);
}

/// Most changes of a byte only break a file's framing. This one finds what looks like a size, an
/// axis or an attribute, and gives it another small value or an extreme one.
template <typename Number>
bool changeSmallNumber(std::span<uint8_t> bytes, std::minstd_rand& random) {
  constexpr Number kMost = std::numeric_limits<Number>::max();
  constexpr Number kExtremes[] = {kMost, -kMost - 1, kMost / 2 + 1, INT32_MAX, -INT32_MAX, 65536};
  for (int attempt = 0; attempt < 100 && bytes.size() >= sizeof(Number); ++attempt) {
    uint8_t* place = &bytes[random() % (bytes.size() / sizeof(Number)) * sizeof(Number)];
    Number number = 0;
    std::memcpy(&number, place, sizeof(number));
    if (number >= -8 && number <= 40 && (number != 0 || random() % 8 == 0)) {
      number = random() % 3 == 0 ? kExtremes[random() % std::size(kExtremes)]
                                 : static_cast<Number>(random() % 11) - 2;
      std::memcpy(place, &number, sizeof(number));
      return true;
    }
  }
  return false;
}

}  // namespace
}  // namespace linnet

extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  const bool changed = seed % 4 == 0   ? linnet::changeSmallNumber<int32_t>({bytes, size}, random)
                       : seed % 4 == 1 ? false
                                       : linnet::changeSmallNumber<int64_t>({bytes, size}, random);
  return changed ? size : LLVMFuzzerMutate(bytes, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  linnet::exercise(std::as_bytes(std::span(bytes, size)));
  return 0;
}
