#include "core/base/crew.hpp"

#include <system_error>

namespace bayeslin {
namespace {

// Waking a thread takes longer than many jobs do, so it first stays awake for a moment.
template <class Test>
void linger_until(Test is_ready) {
  constexpr auto kMoment = std::chrono::microseconds(300);
  const auto end = std::chrono::steady_clock::now() + kMoment;
  while (!is_ready() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

}  // namespace

Crew::~Crew() {
  {
    const std::lock_guard lock(mutex_);
    is_dismissed_ = true;
  }
  posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void Crew::start(int count, const std::function<void()>& job) {
  helpers_.reserve(static_cast<size_t>(count));
  try {
    while (static_cast<int>(helpers_.size()) < count) helpers_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {
    // Those that started share the job.
  }
  {
    const std::lock_guard lock(mutex_);
    job_ = &job;
    places_ = count;
  }
  posted_.notify_all();
}

bool Crew::finish_within(std::chrono::milliseconds time) {
  const auto is_finished = [this] { return busy_ == 0; };
  std::unique_lock lock(mutex_);
  places_ = 0;
  lock.unlock();
  linger_until(is_finished);
  lock.lock();
  return finished_.wait_for(lock, time, is_finished);
}

void Crew::serve() {
  const auto is_called = [this] { return places_ > 0 || is_dismissed_; };
  for (;;) {
    linger_until(is_called);
    std::unique_lock lock(mutex_);
    // A timed wait, because the plain one needs a newer libstdc++ than many Pythons load.
    while (!posted_.wait_for(lock, std::chrono::hours(1), is_called)) continue;
    if (is_dismissed_) return;
    --places_;
    ++busy_;
    lock.unlock();
    (*job_)();
    lock.lock();
    places_ = 0;  // a job returns only when there is nothing left to begin
    --busy_;
    finished_.notify_one();
  }
}

}  // namespace bayeslin
