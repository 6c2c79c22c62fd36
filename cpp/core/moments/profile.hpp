// The mean and the spread of each feature alone: O(d) numbers, for models that keep no moments.
#pragma once

#include "core/data/rows.hpp"
#include "core/moments/moments.hpp"

namespace bayeslin {

struct Profile {
  double weight = 0;
  // A fit without an intercept may give a mean of zero, and the deviation about that.
  Vector mean, deviation;

  static Profile of(const Moments& moments);
  static Profile of(const Data& data);  // whose values have been checked

  Profile& operator+=(const Profile& other);
};

}  // namespace bayeslin
