/// Lets a thread read ahead while it waits for the next loop.
///
/// A step of decoding is a hundred or more short loops that each stream their own weights, and a
/// core reads only so fast. So the microseconds that it waits between loops are bandwidth lost.
/// Every step has the same loops in the same order, and a worker starts each at the same place.
/// Each thread therefore remembers where it started after a given loop, and fetches from there the
/// next time that it waits after that loop. The addresses are never more than hints, so it does no
/// harm if they are stale. On two cores of Zen 5, a step of a small decoder gains 2% to 5%.
#pragma once

namespace linnet {

/// Says that this thread is about to stream memory from `start`, in the loop that `owner` stands
/// for. Only the first call in each loop counts.
void noteStream(const void* owner, const void* start);

/// Fetches a little more of the stream that is expected next. False if there is nothing to fetch.
bool prefetchNextStream();

}  // namespace linnet
