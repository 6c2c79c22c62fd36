// Helper threads that wait between jobs.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace bayeslin {

// One thread owns a crew, and gives it one job at a time.
class Crew {
 public:
  ~Crew();

  bool has_helpers() const { return !helpers_.empty(); }

  // Lets up to `count` helpers each run `job`, which must not throw. Fewer may: the system may have
  // no more threads to give, or the owner may finish before they wake.
  void start(int count, const std::function<void()>& job);

  // Lets no more helpers begin, and says whether those that did have finished within this time.
  bool finish_within(std::chrono::milliseconds time);

 private:
  void serve();

  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  const std::function<void()>* job_ = nullptr;
  std::atomic<int> places_{0}, busy_{0};  // changed only under the lock
  std::atomic<bool> is_dismissed_{false};
};

}  // namespace bayeslin
