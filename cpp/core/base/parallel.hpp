// Threads and interruption. Threads live for one call from Python, so a forked child starts clean.
#pragma once

#include <functional>
#include <memory>

#include "core/base/types.hpp"

namespace bayeslin {

void set_thread_count(int count);
int thread_count();

// While one of these lives, this thread's parallel loops share one set of helper threads. They end
// with it.
class Crew;
class KeepThreads {
 public:
  KeepThreads();
  ~KeepThreads();
  KeepThreads(const KeepThreads&) = delete;
  KeepThreads& operator=(const KeepThreads&) = delete;

  bool has_helpers() const;
  Crew& crew();

 private:
  KeepThreads* before_;
  std::unique_ptr<Crew> crew_;
};

// The hook throws to stop a long call. It runs only on the thread that entered the core.
void set_interrupt_hook(void (*hook)());

// Cheap enough to call every few microseconds. On a worker it throws once another task has failed.
void poll_interrupt();

// The same, however lately it last looked: for just before a call commits its work.
void poll_interrupt_now();

// While one of these lives, the hook does not run on this thread: for work done in place.
class Uninterrupted {
 public:
  Uninterrupted();
  ~Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;

 private:
  bool before_;
};

// Runs task(0) ... task(count - 1), on several threads if `flops` of work in all repays them.
// Tasks must not depend on which thread runs them. If some throw, the exception of the lowest
// task is rethrown once all threads have stopped. Nested calls run on their own thread.
void parallel_for(Index count, double flops, const std::function<void(Index)>& task);

// The same, but each task returns a last step, and those run one at a time in task order. That
// makes a reduction bit-identical for any thread count, with two partial results a thread.
void parallel_in_order(Index count, double flops,
                       const std::function<std::function<void()>(Index)>& task);

// For a long library call that cannot poll. It runs on a thread of its own, which an interrupt
// leaves to finish unheeded, so `work` must own everything that it touches.
void run_abandonable(std::function<void()> work);

}  // namespace bayeslin
