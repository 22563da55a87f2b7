#include "threading/thread_team.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "system/float_mode.h"
#include "threading/spin_wait.h"

namespace linnet {
namespace {

/// How long a thread with a CPU to itself waits awake during a run. A busy host takes milliseconds
/// to give back a virtual CPU that slept. With less patience than that, each thread falls asleep
/// while it waits for the other to wake.
constexpr std::chrono::microseconds kAwakeDuringRun{20'000};
constexpr std::chrono::microseconds kAwakeWhenCrowded{1000};

/// This only bridges the gap to a run that follows at once.
constexpr std::chrono::microseconds kAwakeAfterRun{200};

/// How often a waiting caller checks that the workers are running.
constexpr std::chrono::microseconds kStallCheckInterval{100};
constexpr std::chrono::microseconds kCallerNap{50};

/// For `avoidedCpu`: the mask has to be set anew, wherever the caller is.
constexpr int kMaskIsStale = -2;

std::chrono::microseconds patienceDuringRun(bool crowded) {
  return crowded ? kAwakeWhenCrowded : kAwakeDuringRun;
}

void pauseCaller(SpinWait& wait, bool crowded) {
  if (wait.elapsed() > patienceDuringRun(crowded)) {
    std::this_thread::sleep_for(kCallerNap);
  }
  wait.pause(crowded);
}

}  // namespace

ThreadTeam::ThreadTeam(const ThreadPlan& plan)
    : divider_(plan),
      bindsCaller_(plan.bindsCaller),
      staysAwake_(plan.staysAwake),
      members_(plan.threads.size()) {
  for (int worker = 0; worker < size(); ++worker) {
    members_[worker].cpus = maskOf(plan.threads[worker].cpus);
    allCpus_ |= members_[worker].cpus;
  }
  cpuCount_ = static_cast<int>(allCpus_.count());
  try {
    for (int worker = 1; worker < size(); ++worker) {
      Member& member = members_[worker];
      member.thread.emplace([this, worker] { work(worker); }).bind(member.cpus);
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadTeam::~ThreadTeam() {
  stop();
}

SharedLoop& ThreadTeam::openRun() {
  auto entry = std::find_if(loops_.begin(), loops_.end(), [](auto& each) { return !each->taken; });
  if (entry == loops_.end()) {
    entry = loops_.insert(entry, std::make_unique<ListedLoop>(divider_, size()));
    (*entry)->next = firstLoop_.load(std::memory_order_relaxed);
    firstLoop_.store(entry->get(), std::memory_order_release);
  }
  (*entry)->taken = true;
  openRuns_.store(openRuns() + 1, std::memory_order_relaxed);
  return (*entry)->loop;
}

void ThreadTeam::closeRun(const SharedLoop& loop) {
  for (const std::unique_ptr<ListedLoop>& entry : loops_) {
    if (&entry->loop == &loop) {
      entry->taken = false;
    }
  }
  openRuns_.store(openRuns() - 1, std::memory_order_relaxed);
}

const CpuMask* ThreadTeam::callerCpus() const {
  if (!bindsCaller_) {
    return nullptr;
  }
  // The fastest group may be a single core, which several callers should not queue for.
  return openRuns() > 1 ? &allCpus_ : &members_.front().cpus;
}

void ThreadTeam::wake(int workers) {
  for (int worker = 1; worker < std::min(workers, size()); ++worker) {
    Member& member = members_[worker];
    if (member.asleep.load(std::memory_order_relaxed) != 0 && member.asleep.exchange(0) != 0) {
      keepOffCallersCpu(member);
      wakeSleeper(member.asleep);
    }
  }
}

void ThreadTeam::share(SharedLoop& loop, const Division& division, LoopBody body) {
  loop.post(division, body);
  wake(division.workers);
  loop.work(division, body);
  awaitWorkers(loop);
  loop.rethrowFailure();
}

void ThreadTeam::awaitWorkers(const SharedLoop& loop) {
  std::chrono::nanoseconds nextCheck = kStallCheckInterval;
  for (SpinWait wait; !loop.finished(); pauseCaller(wait, crowded())) {
    if (wait.elapsed() > nextCheck && !crowded()) {
      nextCheck = wait.elapsed() + kStallCheckInterval;
      for (int worker = 1; worker < size(); ++worker) {
        lendCpuIfPreempted(loop, worker);
      }
    }
  }
}

/// A claim cannot be taken back, and a worker that loses its CPU to another program may wait many
/// milliseconds for its next turn. The caller has nothing to do meanwhile, so it has the worker
/// finish on its own CPU.
void ThreadTeam::lendCpuIfPreempted(const SharedLoop& loop, int worker) {
  Member& member = members_[worker];
  const int cpu = currentCpu();
  if (!loop.waitsFor(worker) || !member.thread || member.thread->isOnCpu() || cpu < 0 ||
      !allCpus_[cpu]) {
    return;
  }
  member.thread->bind(CpuMask().set(cpu));
  for (SpinWait wait; loop.waitsFor(worker);) {
    pauseCaller(wait, true);
  }
  member.avoidedCpu.store(kMaskIsStale, std::memory_order_relaxed);
  keepOffCallersCpu(member);
}

void ThreadTeam::work(int worker) {
  const FloatModeScope floatMode;
  sleepWhileEqual(members_[worker].asleep, 1);
  SpinWait idle;
  while (!stopping_.load(std::memory_order_relaxed)) {
    if (helpEachRun(worker)) {
      idle = {};
    } else if (staysAwake_ ||
               idle.elapsed() < (openRuns() > 0 ? patienceDuringRun(crowded()) : kAwakeAfterRun)) {
      idle.pause(crowded());
    } else {
      sleep(worker);
      idle = {};
    }
  }
}

bool ThreadTeam::helpEachRun(int worker) {
  bool helped = false;
  for (ListedLoop* entry = firstLoop_.load(std::memory_order_acquire); entry != nullptr;
       entry = entry->next) {
    helped = entry->loop.help(worker) || helped;
  }
  return helped;
}

void ThreadTeam::sleep(int worker) {
  std::atomic<uint32_t>& asleep = members_[worker].asleep;
  asleep.store(1);
  // A caller posts a loop and looks for sleepers with no fence between, as one would slow every
  // loop. The yield gives a loop posted just now the time to show. If it is missed even so, the
  // others do this worker's share.
  std::this_thread::yield();
  if (stopping_.load() || helpEachRun(worker)) {
    asleep.store(0);
  }
  sleepWhileEqual(asleep, 1);
}

/// Linux often wakes a thread on its waker's CPU, above all in a virtual machine, and leaves the
/// two to take turns there for longer than a short run lasts.
void ThreadTeam::keepOffCallersCpu(Member& member) const {
  const int cpu = crowded() ? -1 : currentCpu();
  if (member.avoidedCpu.exchange(cpu, std::memory_order_relaxed) == cpu || !member.thread) {
    return;
  }
  CpuMask others = member.cpus;
  if (cpu >= 0) {
    others.reset(cpu);
  }
  member.thread->bind(others.any() ? others : member.cpus);
}

void ThreadTeam::stop() {
  stopping_.store(true);
  for (Member& member : members_) {
    if (member.thread && member.asleep.exchange(0) != 0) {
      wakeSleeper(member.asleep);
    }
  }
  for (Member& member : members_) {
    member.thread.reset();
  }
}

}  // namespace linnet
