#include "core/base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "core/base/crew.hpp"

namespace bayeslin {
namespace {

using Clock = std::chrono::steady_clock;
// Each is about twice the cost of starting a thread, or of handing work to one that is waiting.
constexpr double kFlopsPerThread = 3e6, kFlopsPerWaitingThread = 2e5;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

struct Abandoned {};

struct Team {
  std::atomic<Index> next{0};
  std::atomic<Index> failed_task{std::numeric_limits<Index>::max()};
  std::exception_ptr failure;
  std::mutex mutex;

  void fail(Index task) {
    const std::lock_guard lock(mutex);
    if (task >= failed_task) return;
    failure = std::current_exception();
    failed_task = task;
  }
};

std::atomic<int> threads{1};
std::atomic<void (*)()> interrupt_hook{nullptr};
thread_local Team* current_team = nullptr;
thread_local KeepThreads* kept_threads = nullptr;
thread_local Index current_task = 0;
thread_local bool skips_hook = false;
thread_local Clock::time_point last_poll;

void work(Team& team, Index count, const std::function<void(Index)>& task) {
  current_team = &team;
  while ((current_task = team.next++) < std::min<Index>(count, team.failed_task)) {
    try {
      poll_interrupt();
      task(current_task);
    } catch (const Abandoned&) {
    } catch (...) {
      team.fail(current_task);
    }
  }
  current_team = nullptr;
}

}  // namespace

void set_thread_count(int count) { threads = std::max(count, 1); }
int thread_count() { return threads; }
void set_interrupt_hook(void (*hook)()) { interrupt_hook = hook; }

void poll_interrupt() {
  if (current_team && current_team->failed_task < current_task) throw Abandoned{};
  const auto hook = interrupt_hook.load();
  if (skips_hook || !hook || Clock::now() - last_poll < kPollInterval) return;
  last_poll = Clock::now();
  try {
    hook();
  } catch (...) {
    if (current_team) current_team->fail(-1);  // outranks every task
    throw;
  }
}

void poll_interrupt_now() {
  last_poll = {};
  poll_interrupt();
}

Uninterrupted::Uninterrupted() : before_(std::exchange(skips_hook, true)) {}
Uninterrupted::~Uninterrupted() { skips_hook = before_; }

KeepThreads::KeepThreads() : before_(std::exchange(kept_threads, this)) {}
KeepThreads::~KeepThreads() { kept_threads = before_; }
bool KeepThreads::has_helpers() const { return crew_ && crew_->has_helpers(); }

Crew& KeepThreads::crew() {
  if (!crew_) crew_ = std::make_unique<Crew>();
  return *crew_;
}

void parallel_for(Index count, double flops, const std::function<void(Index)>& task) {
  const bool are_waiting = kept_threads && kept_threads->has_helpers();
  const double useful =
      std::min<double>(threads, flops / (are_waiting ? kFlopsPerWaitingThread : kFlopsPerThread));
  const Index size = std::min(count, static_cast<Index>(useful));
  if (size <= 1 || current_team) {
    for (Index i = 0; i < count; ++i) {
      poll_interrupt();
      task(i);
    }
    return;
  }

  // A signal handler that calls in while this loop waits must not find its crew.
  KeepThreads* const kept = kept_threads;
  KeepThreads own;
  Crew& crew = (kept ? *kept : own).crew();
  Team team;
  const std::function<void()> job = [&] {
    skips_hook = true;
    work(team, count, task);
  };
  crew.start(static_cast<int>(size - 1), job);
  work(team, count, task);
  while (!crew.finish_within(kPollInterval)) {
    try {
      poll_interrupt();
    } catch (...) {
      team.fail(-1);
    }
  }
  if (team.failure) std::rethrow_exception(team.failure);
}

void parallel_in_order(Index count, double flops,
                       const std::function<std::function<void()>(Index)>& task) {
  // A thread that finishes early parks its last step and moves on, but by no more than this.
  const Index lead = 2 * Index{threads};
  std::vector<std::function<void()>> parked(static_cast<size_t>(lead));
  std::mutex mutex;
  std::condition_variable advanced;
  Index turn = 0;
  parallel_for(count, flops, [&](Index i) {
    std::unique_lock lock(mutex);
    while (!advanced.wait_for(lock, kPollInterval, [&] { return i < turn + lead; })) {
      lock.unlock();
      poll_interrupt();
      lock.lock();
    }
    lock.unlock();
    auto step = task(i);
    lock.lock();
    parked[i % lead] = std::move(step);
    for (; parked[turn % lead]; ++turn) std::exchange(parked[turn % lead], nullptr)();
    advanced.notify_all();
  });
}

void run_abandonable(std::function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  std::future<void> result = task.get_future();
  std::thread(std::move(task)).detach();
  while (result.wait_for(kPollInterval) != std::future_status::ready) poll_interrupt();
  result.get();
}

}  // namespace bayeslin
