// Giving up the GIL for a long call, and taking it back for a moment to look for Ctrl-C.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>
#include <utility>

#include "core/base/parallel.hpp"

namespace bayeslin::bindings {

// Unlike pybind11's guard, this one is safe on a daemon thread while Python shuts down.
class Released {
 public:
  Released() { give_up(); }
  ~Released() { take_back(); }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;

  // Runs Python's signal handlers, if this thread has given up the GIL, and throws what they raise.
  static void check_signals() {
    if (!state_) return;
    struct Held {
      Held() { take_back(); }
      ~Held() { give_up(); }
    } const held;
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
  }

 private:
  static void give_up() { state_ = PyEval_SaveThread(); }

  // Before 3.14, Python ends a thread that asks for the GIL during shutdown by unwinding its stack,
  // which aborts the process at the first destructor. The thread waits for the exit instead, as
  // later Pythons do.
  static void take_back() {
    try {
      PyEval_RestoreThread(std::exchange(state_, nullptr));
    } catch (...) {
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

  // Worker threads are kept only for the length of this call.
  KeepThreads threads_;
  static inline thread_local PyThreadState* state_ = nullptr;
};

}  // namespace bayeslin::bindings
