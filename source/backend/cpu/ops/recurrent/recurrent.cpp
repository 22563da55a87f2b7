/// RNN, GRU and LSTM. One product gives the input's part of every gate at every step, and then each
/// step adds the part of the hidden state.
///
/// A step is short beside the time that threads take to meet. So where it can, each thread runs
/// *passes* of its own from the first step to the last: a direction, and a slice of the batch.
/// Threads share each step only if its weights or its work are large and passes are too few.

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/recurrent/gate_weights.h"
#include "backend/cpu/ops/recurrent/recurrent_cell.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using Cell = RecurrentOptions::Cell;

class RecurrentTask {
 public:
  explicit RecurrentTask(Context& context);

  void operator()(const RunContext& run) const;

 private:
  /// Its memory has a row for each of its sequences.
  struct Pass {
    int64_t direction;
    int64_t firstItem;
    int64_t items;
    int worker;
    float* hidden;
    float* cell;
    float* spare;  ///< A GRU's, as large as the gates of one step.
  };

  void divideWork(Context& context);
  void multiplyInputs(const RunContext& run) const;
  void runPass(const RunContext& run, int64_t index, int worker) const;
  void multiplyState(const RunContext& run, const Pass& pass, int64_t time, float* gates) const;
  void runStep(const RunContext& run, const Pass& pass, int64_t time, CancelPoll& poll) const;

  float* gatesOf(const RunContext& run, int64_t direction) const {
    return run.scratch(gates_) + direction * steps_ * batch_ * width_;
  }

  /// Where a sequence lies within an initial or final state.
  int64_t stateOffset(int64_t direction, int64_t item) const {
    return (options_.batchFirst ? item * options_.directions() + direction
                                : direction * batch_ + item) *
           size_;
  }

  const kernels::Kernels* kernels_;
  RecurrentOptions options_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  int64_t width_;       ///< Of all the gates together.
  int64_t itemStride_;  ///< Between the gates of two sequences at one time.

  /// A GRU that resets its state before the product needs a matrix for each gate.
  int64_t stateMatrices_;
  GateWeights inputWeights_;
  GateWeights stateWeights_;

  bool sharesInputs_ = true;
  bool sharesSteps_ = false;
  int64_t slices_ = 1;
  Loop passes_;

  Scratch<float> gates_;  ///< For each direction and row of the input.
  Scratch<float> biases_;
  Scratch<float> states_;
};

RecurrentTask::RecurrentTask(Context& context)
    : kernels_(&context.kernels()),
      options_(context.node()),
      steps_(context.input(0).dims[options_.batchFirst ? 1 : 0]),
      batch_(context.input(0).dims[options_.batchFirst ? 0 : 1]),
      size_(context.input(RecurrentInput::kStateWeights).dims[options_.quantized ? 1 : 2]),
      width_(size_ * options_.gates()),
      itemStride_(elementCount(Dims{options_.batchFirst ? steps_ : 1, width_})),
      stateMatrices_(options_.cell == Cell::kGru && !options_.linearBeforeReset ? 3 : 1),
      inputWeights_(context, options_, RecurrentInput::kInputWeights,
                    checkedMultiply(steps_, batch_)),
      stateWeights_(context, options_, RecurrentInput::kStateWeights, batch_, stateMatrices_) {
  const int64_t directions = options_.directions();
  const int64_t gateCount = elementCount(Dims{directions, steps_, batch_, width_});
  gates_ = context.scratch<float>(gateCount);
  biases_ = context.scratch<float>(directions * width_);
  inputWeights_.reserveForThreads(context, directions);
  divideWork(context);
  states_ = context.workerScratch<float>(
      elementCount(Dims{ceilDivide(batch_, slices_), 2 * size_ + width_}));
  context.describe("gemm", 2 * static_cast<double>(gateCount) *
                               static_cast<double>(context.input(0).dims[2] + size_));
}

void RecurrentTask::divideWork(Context& context) {
  // Tuned on Zen 5. A thread's slice must have enough rows to repay reading weights that lie beyond
  // its cache; threads that share a step each read only a part.
  constexpr int64_t kRowsForFarWeights = 8;
  constexpr double kSharedStepFlops = 2 << 20;
  constexpr double kLongStepFlops = 1 << 27;  // Only a shared step can be cancelled midway.
  constexpr double kCellFlops = 32;
  constexpr int64_t kSharedInputDepth = 64;  // Shallower sums take longer to move than to compute.
  const int64_t directions = options_.directions();
  const int64_t weightBytes = stateMatrices_ * stateWeights_.layout().bytes();
  const int64_t cacheBytes = context.settings().level2CacheBytes;
  const bool weightsAreFar = weightBytes > cacheBytes * 3 / 4;
  const int64_t threads = ceilDivide(context.workerCount(), directions);
  // Quantised states share one range, so their batch stays whole.
  if (!options_.quantized) {
    slices_ = std::clamp<int64_t>(batch_ / (weightsAreFar ? kRowsForFarWeights : 1), 1, threads);
  }
  const double stepFlops = static_cast<double>(batch_) * static_cast<double>(width_) *
                           (2 * static_cast<double>(size_) + kCellFlops);
  const bool threadsAreIdle = 2 * slices_ * directions <= context.workerCount();
  // A lone thread slows down before its weights fill the cache, so idle ones join in sooner.
  const bool weightsCrowdCache = weightBytes > cacheBytes / 2;
  sharesSteps_ = stepFlops >= kLongStepFlops ||
                 (threadsAreIdle && (weightsCrowdCache || stepFlops >= kSharedStepFlops));
  if (sharesSteps_) {
    slices_ = 1;
    // Only quantised weights need scratch, and only an LSTM, with one product a step, has those.
    stateWeights_.reserveForThreads(context, 1);
  } else {
    stateWeights_.reserveForWorkers(context);
  }
  const double stepsPerSlice = static_cast<double>(steps_) / static_cast<double>(slices_);
  passes_ = {.count = directions * slices_, .flopsPerItem = stepFlops * stepsPerSlice};
  sharesInputs_ =
      sharesSteps_ || passes_.count > 1 || inputWeights_.layout().depth() >= kSharedInputDepth;
}

void RecurrentTask::operator()(const RunContext& run) const {
  const auto* lengths = run.input<int32_t>(RecurrentInput::kLengths);
  for (int64_t item = 0; lengths != nullptr && item < batch_; ++item) {
    if (lengths[item] < 0 || lengths[item] > steps_) {
      fail(ErrorCode::kBadInput, "a sequence has length ", lengths[item], "; expected 0 to ",
           steps_);
    }
  }
  inputWeights_.prepare(run);
  stateWeights_.prepare(run);
  SerialWorkers alone(&run.workers());
  multiplyInputs(sharesInputs_ ? run : run.on(alone));
  const auto runPasses = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index) {
      runPass(run, index, worker);
    }
  };
  if (sharesSteps_) {
    runPasses(0, passes_.count, 0);
  } else {
    run.parallelFor(passes_, runPasses);
  }
}

void RecurrentTask::multiplyInputs(const RunContext& run) const {
  // The state's bias joins the input's, unless it is to pass through a reset gate.
  const bool joins = options_.cell != Cell::kGru || !options_.linearBeforeReset;
  const auto* given = run.input<float>(RecurrentInput::kBias);
  float* biases = run.scratch(biases_);
  for (int64_t direction = 0; given != nullptr && direction < options_.directions(); ++direction) {
    const float* own = given + direction * 2 * width_;
    for (int64_t index = 0; index < width_; ++index) {
      biases[direction * width_ + index] = own[index] + (joins ? own[width_ + index] : 0);
    }
  }
  const auto rows = inputWeights_.takeRows(run, 0, run.input<float>(0), steps_ * batch_);
  inputWeights_.multiplyOnThreads(run, options_.directions(), [&](int64_t direction, int) {
    return inputWeights_.productOf(
        run, rows, direction,
        {.output = gatesOf(run, direction),
         .outputStride = width_,
         .bias = given != nullptr ? biases + direction * width_ : nullptr});
  });
}

void RecurrentTask::runPass(const RunContext& run, int64_t index, int worker) const {
  const int64_t slice = index % slices_;
  const int64_t first = batch_ * slice / slices_;
  const int64_t items = batch_ * (slice + 1) / slices_ - first;
  float* memory = run.scratch(states_, worker);
  const Pass pass{.direction = index / slices_,
                  .firstItem = first,
                  .items = items,
                  .worker = worker,
                  .hidden = memory,
                  .cell = memory + items * size_,
                  .spare = memory + 2 * items * size_};
  const std::array<float*, 2> states{pass.hidden, pass.cell};
  for (int kind = 0; kind < 2; ++kind) {
    const auto* initial = run.input<float>(RecurrentInput::kInitialHidden + kind);
    std::fill_n(states[kind], items * size_, 0.0F);
    for (int64_t item = 0; initial != nullptr && item < items; ++item) {
      std::copy_n(initial + stateOffset(pass.direction, first + item), size_,
                  states[kind] + item * size_);
    }
  }
  const bool backwards =
      pass.direction == 1 || options_.direction == RecurrentOptions::Direction::kReverse;
  CancelPoll poll(run.workers());
  for (int64_t step = 0; step < steps_; ++step) {
    poll.step();
    runStep(run, pass, backwards ? steps_ - 1 - step : step, poll);
  }
  for (int kind = 0; kind < 2; ++kind) {
    auto* last = run.output<float>(1 + kind);
    for (int64_t item = 0; last != nullptr && item < items; ++item) {
      std::copy_n(states[kind] + item * size_, size_,
                  last + stateOffset(pass.direction, first + item));
    }
  }
}

/// Completes the sums of one step's gates, and opens those of a GRU that the third depends on.
void RecurrentTask::multiplyState(const RunContext& run, const Pass& pass, int64_t time,
                                  float* gates) const {
  // By `count` neighbouring matrices, whose results lie side by side.
  const auto multiply = [&](int64_t first, int64_t count, const float* state,
                            const kernels::Epilogue& epilogue) {
    const auto rows = stateWeights_.takeRows(run, pass.direction, state, pass.items);
    const auto productOf = [&](int64_t index, int /*sibling*/) {
      kernels::Epilogue own = epilogue;
      own.moveWithin(epilogue, 0, index * size_);
      return stateWeights_.productOf(run, rows, pass.direction * stateMatrices_ + first + index,
                                     own);
    };
    if (sharesSteps_) {
      stateWeights_.multiplyOnThreads(run, count, productOf);
      return;
    }
    for (int64_t index = 0; index < count; ++index) {
      Product product = productOf(index, 0);
      stateWeights_.multiplyOnWorker(run, product, pass.worker, time % 2 == 1);
    }
  };
  const auto addProducts = [&](int64_t first, int64_t count, const float* state) {
    float* sums = gates + first * size_;
    multiply(
        first, count, state,
        {.output = sums, .outputStride = itemStride_, .addend = sums, .addendStride = itemStride_});
  };
  if (options_.cell != Cell::kGru) {
    addProducts(0, 1, pass.hidden);
    return;
  }
  const RecurrentCell cell(*kernels_, options_, pass.direction, size_);
  if (!options_.linearBeforeReset) {
    addProducts(0, 2, pass.hidden);
    for (int64_t item = 0; item < pass.items; ++item) {
      cell.openGruGates(gates + item * itemStride_);
      cell.applyReset(gates + item * itemStride_, pass.hidden + item * size_,
                      pass.spare + item * size_);
    }
    addProducts(2, 1, pass.spare);
    return;
  }
  const auto* biases = run.input<float>(RecurrentInput::kBias);
  const float* bias = biases != nullptr ? biases + (pass.direction * 2 + 1) * width_ : nullptr;
  multiply(0, 1, pass.hidden, {.output = pass.spare, .outputStride = width_, .bias = bias});
  for (int64_t item = 0; item < pass.items; ++item) {
    float* sums = gates + item * itemStride_;
    float* own = pass.spare + item * width_;
    cell.add(own, sums, 2);
    cell.openGruGates(sums);
    cell.applyReset(sums, own + 2 * size_, own);
    cell.add(own, sums + 2 * size_, 1);
  }
}

void RecurrentTask::runStep(const RunContext& run, const Pass& pass, int64_t time,
                            CancelPoll& poll) const {
  float* gates = gatesOf(run, pass.direction) + pass.firstItem * itemStride_ +
                 time * (options_.batchFirst ? 1 : batch_) * width_;
  multiplyState(run, pass, time, gates);

  const RecurrentCell cell(*kernels_, options_, pass.direction, size_);
  const auto* lengths = run.input<int32_t>(RecurrentInput::kLengths);
  const auto* peepholes = run.input<float>(RecurrentInput::kPeepholes);
  const int64_t directions = options_.directions();
  for (int64_t row = 0; row < pass.items; ++row) {
    poll.step(width_);
    const int64_t item = pass.firstItem + row;
    float* sums = gates + row * itemStride_;
    float* hidden = pass.hidden + row * size_;
    const bool active = lengths == nullptr || time < lengths[item];
    if (active && options_.cell == Cell::kLstm) {
      cell.stepLstm(sums, peepholes != nullptr ? peepholes + pass.direction * 3 * size_ : nullptr,
                    pass.cell + row * size_, hidden);
    } else if (active && options_.cell == Cell::kGru) {
      cell.finishGru(sums, hidden);
    } else if (active) {
      cell.stepPlain(sums, hidden);
    }
    if (auto* all = run.output<float>(0)) {
      all += size_ * (options_.batchFirst ? (item * steps_ + time) * directions + pass.direction
                                          : (time * directions + pass.direction) * batch_ + item);
      if (active) {
        std::copy_n(hidden, size_, all);
      } else {
        std::fill_n(all, size_, 0.0F);
      }
    }
  }
}

Task planRecurrent(Context& context) {
  return RecurrentTask(context);
}

}  // namespace

void addRecurrentOperators(CreatorRegistry& registry) {
  for (const char* op : {"GRU", "LSTM", "RNN", kDynamicQuantizeLstm}) {
    registry.add(op, {.plan = planRecurrent, .types = {kFloat32}, .flushesDenormals = true});
  }
}

}  // namespace linnet::cpu
