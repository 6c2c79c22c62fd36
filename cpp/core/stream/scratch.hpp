// Room for one row's work, so that a row needs no allocation.
#pragma once

#include "core/kernels/block.hpp"

namespace bayeslin {

struct StreamScratch {
  StreamScratch() = default;
  explicit StreamScratch(Index size)
      : given(size), stored(size), centred(size), coef(size), gain(size) {}

  Buffer given;  // the last row, after any call that took rows
  Buffer stored, centred, coef, gain;
};

}  // namespace bayeslin
