// An object that changes, shared by threads, signal handlers and forked children.
#pragma once

#include <memory>
#include <mutex>
#include <stdexcept>

#include "bindings/common.hpp"

namespace bayeslin::bindings {

// The number of forks between the first process and this one.
inline unsigned forks = 0;

// The lock is only ever waited for without the GIL, because its holder takes the GIL to look for
// Ctrl-C. It is recursive, because a signal handler may then read the object.
template <class Value>
class Guarded {
 public:
  explicit Guarded(Value value) : value_(std::move(value)) {}

  template <class Work>
  auto read(Work work) {
    renew_after_fork();
    const Released released;
    const std::lock_guard lock(*mutex_);
    const Counted call(calls_);
    return work(std::as_const(value_));
  }

  template <class Work>
  auto change(Work work) {
    renew_after_fork();
    const Counted change(changes_);
    const Released released;
    const std::lock_guard lock(*mutex_);
    if (calls_ > 0) {
      throw std::runtime_error(
          "this object is in the middle of a call, so a signal handler may read it but not change "
          "it");
    }
    const Counted call(calls_);
    return work(value_);
  }

  // This variant is for work that may take less time than releasing the GIL would.
  template <class IsQuick, class Work>
  void change_quickly(IsQuick is_quick, Work work) {
    renew_after_fork();
    if (const std::unique_lock lock(*mutex_, std::try_to_lock);
        lock && calls_ == 0 && is_quick(value_)) {
      return work(value_);
    }
    change(work);
  }
  template <class IsQuick, class Work>
  void read_quickly(IsQuick is_quick, Work work) {
    renew_after_fork();
    if (const std::unique_lock lock(*mutex_, std::try_to_lock); lock && is_quick(value_))
      return work(std::as_const(value_));
    read(work);
  }

 private:
  struct Counted {
    explicit Counted(int& count) : count_(++count) {}
    ~Counted() { --count_; }
    int& count_;
  };

  // A forked child has none of its parent's other threads, and one of them may have held the lock.
  void renew_after_fork() {
    if (forks_ == forks) return;
    if (changes_ > 0) {
      throw std::runtime_error(
          "this object was being changed by another thread when the process forked, so the child "
          "cannot use it");
    }
    static_cast<void>(mutex_.release());  // a held lock may not be destroyed
    mutex_ = std::make_unique<std::recursive_mutex>();
    calls_ = 0;
    forks_ = forks;
  }

  Value value_;
  std::unique_ptr<std::recursive_mutex> mutex_ = std::make_unique<std::recursive_mutex>();
  int calls_ = 0;    // under the lock
  int changes_ = 0;  // under the GIL, which a fork holds too
  unsigned forks_ = forks;
};

template <class Make>
auto make_guarded(Make make) {
  return std::make_unique<Guarded<decltype(make())>>(without_gil(make));
}

}  // namespace bayeslin::bindings
