// A value of an immutable object that is worked out on first use.
#pragma once

#include <atomic>
#include <memory>

namespace bayeslin {

template <class Value>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy& other) : value_(std::atomic_load(&other.value_)) {}
  Lazy& operator=(const Lazy& other) {
    value_ = std::atomic_load(&other.value_);
    return *this;
  }

  // `make` returns a shared pointer. Two threads may both call it, and the first result is kept.
  template <class Make>
  const Value& get(Make make) const {
    std::shared_ptr<const Value> known = std::atomic_load(&value_);
    if (known) return *known;
    const std::shared_ptr<const Value> made = make();
    return std::atomic_compare_exchange_strong(&value_, &known, made) ? *made : *known;
  }

 private:
  mutable std::shared_ptr<const Value> value_;
};

}  // namespace bayeslin
