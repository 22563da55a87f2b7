#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/creator_registry.h"

namespace linnet::cpu {
namespace {

struct DetectionBox {
  /// From two opposite corners, or from a centre and two sizes.
  static DetectionBox from(const float* values, bool centered) {
    if (centered) {
      return {values[0] - values[2] / 2, values[1] - values[3] / 2, values[0] + values[2] / 2,
              values[1] + values[3] / 2};
    }
    return {std::min(values[0], values[2]), std::min(values[1], values[3]),
            std::max(values[0], values[2]), std::max(values[1], values[3])};
  }

  float area() const { return (bottom - top) * (right - left); }

  bool overlaps(const DetectionBox& other, float threshold) const {
    const DetectionBox shared{std::max(top, other.top), std::max(left, other.left),
                              std::min(bottom, other.bottom), std::min(right, other.right)};
    return shared.bottom > shared.top && shared.right > shared.left &&
           shared.area() / (area() + other.area() - shared.area()) > threshold;
  }

  float top;
  float left;
  float bottom;
  float right;
};

class SuppressionTask {
 public:
  explicit SuppressionTask(Context& context)
      : classes_(context.input(1).dims[1]),
        boxes_(context.input(1).dims[2]),
        lists_(elementCount(context.input(1).dims, 0, 2)),
        centered_(context.attributes().flag("center_point_box")),
        chosen_(context.scratch<int64_t>(context.input(1).count())),
        counts_(context.scratch<int64_t>(lists_)),
        candidates_(context.workerScratch<int64_t>(boxes_)),
        kept_(context.workerScratch<DetectionBox>(boxes_)) {}

  void operator()(const RunContext& run) const {
    int64_t* counts = run.scratch(counts_);
    forEachItem(run, {.count = lists_, .flopsPerItem = 64 * static_cast<double>(boxes_)},
                [&](int64_t list, int worker, CancelPoll& poll) {
                  counts[list] = choose(run, list, worker, poll);
                });
    auto* output =
        run.allocateOutput<int64_t>(0, {std::accumulate(counts, counts + lists_, int64_t{0}), 3});
    CancelPoll poll(run.workers());
    for (int64_t list = 0; list < lists_; ++list) {
      poll.forEach(counts[list], [&](int64_t index) {
        *output++ = list / classes_;
        *output++ = list % classes_;
        *output++ = run.scratch(chosen_)[list * boxes_ + index];
      });
    }
  }

 private:
  /// Chooses among the boxes of one class in one image, and returns how many.
  int64_t choose(const RunContext& run, int64_t list, int worker, CancelPoll& poll) const {
    const int64_t most = run.input(2) != nullptr ? *run.input<int64_t>(2) : 0;
    const float overlap = run.input(3) != nullptr ? *run.input<float>(3) : 0;
    const auto* least = run.input<float>(4);
    const float* scores = run.input<float>(1) + list * boxes_;
    const float* boxes = run.input<float>(0) + list / classes_ * boxes_ * 4;

    int64_t* const first = run.scratch(candidates_, worker);
    int64_t* last = first;
    poll.forEach(boxes_, [&](int64_t box) {
      if (least != nullptr ? scores[box] > *least : !std::isnan(scores[box])) {
        *last++ = box;
      }
    });
    // A heap, since as a rule only the best few are ever looked at.
    const auto isWorse = poll.counting([&](int64_t left, int64_t right) {
      return scores[left] < scores[right] || (scores[left] == scores[right] && left > right);
    });
    std::make_heap(first, last, isWorse);
    DetectionBox* kept = run.scratch(kept_, worker);
    int64_t count = 0;
    while (last != first && count < most) {
      poll.step(count);
      std::pop_heap(first, last--, isWorse);
      const DetectionBox box = DetectionBox::from(boxes + *last * 4, centered_);
      if (std::none_of(kept, kept + count,
                       [&](const DetectionBox& other) { return box.overlaps(other, overlap); })) {
        run.scratch(chosen_)[list * boxes_ + count] = *last;
        kept[count++] = box;
      }
    }
    return count;
  }

  int64_t classes_;
  int64_t boxes_;
  int64_t lists_;
  bool centered_;
  Scratch<int64_t> chosen_;
  Scratch<int64_t> counts_;
  Scratch<int64_t> candidates_;
  Scratch<DetectionBox> kept_;
};

Task planNonMaxSuppression(Context& context) {
  return SuppressionTask(context);
}

}  // namespace

void addNonMaxSuppression(CreatorRegistry& registry) {
  registry.add("NonMaxSuppression", {.plan = planNonMaxSuppression, .types = {kFloat32}});
}

}  // namespace linnet::cpu
