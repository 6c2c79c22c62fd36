// Finding the scale of each feature whose stated prior is flat, so that a weak prior can stand in.
//
// A feature's scale is its median step from row to row, which no outlier can set. The first rows
// are kept, and replayed as more come, until there are enough for a median. After that no row
// is kept, and a step is measured from the feature's mean.
#pragma once

#include "core/stream/recent_rows.hpp"
#include "core/stream/step.hpp"
#include "core/stream/stream_prior.hpp"

namespace bayeslin {

struct WeakPrior {
  static constexpr Index kWarmUp = 16;  // rows
  static constexpr Index kRowsBetweenFollows = 3;

  // A step beyond this changes the feature's prior: zero while it is closed, and infinite if its
  // prior is stated.
  Buffer surprise;
  Buffer mean_step;               // over about the last 15 rows; kept only if rows fade
  bool has_tiny_feature = false;  // a closed feature has moved, but too little to square
  bool is_in_use = false;

  WeakPrior() = default;
  explicit WeakPrior(const StreamPrior& prior);

  bool is_closed(Index j) const { return surprise[j] == 0; }
  void set_step(StreamPrior& prior, Index j, double step);

  // Sets each feature's scale from these rows. Steps are measured from the row before, or if not
  // `from_last`, from zero. Of two middle steps it takes the larger, or if `leans_weak`, the
  // smaller.
  void estimate(StreamPrior& prior, const RecentRows& rows, bool from_last, bool leans_weak);

  // Returns whether any feature's step from `mean` is a surprise. If rows fade, it updates
  // mean_step.
  template <class Shape, bool Fades>
  BAYESLIN_INLINE bool watch(const double* x, const double* mean);

  // For a stream whose rows fade, so that a feature's scale may change for good. Moves each prior
  // that is far from the size of this step a little towards it. The mean closes in on a feature
  // that has stopped moving, and its prior must not shrink with that distance. So if `is_centred`,
  // a step is followed only when it is larger than the recent ones.
  template <class Shape>
  BAYESLIN_INLINE void follow(StreamPrior& prior, const double* x, const double* mean,
                              bool is_centred);

  // Deals with one feature's step, and says what the form must now do with that feature's prior.
  enum class Change { none, open, top_up };
  Change meet(StreamPrior& prior, Index j, double step);

  template <class Archive>
  void fields(Archive& field) {
    field("surprise", surprise);
    field("mean_step", mean_step, Buffer());
    field("has_tiny_feature", has_tiny_feature);
  }
};

#ifdef BAYESLIN_TUNED
template <class Shape, bool Fades>
BAYESLIN_INLINE bool WeakPrior::watch(const double* x, const double* mean) {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  constexpr double kNewestShare = 0.125;
  const double* const limit = surprise.data();
  double* const recent = mean_step.data();
  Pack excess = zero<kWidth>();
  for (Index j = 0, end = Shape::end(surprise.size()); j < end; j += kWidth) {
    const Pack step = abs(subtract(load<kWidth>(x + j), load<kWidth>(mean + j)));
    excess = max(excess, subtract(step, load<kWidth>(limit + j)));
    if constexpr (Fades) {
      const Pack usual = load<kWidth>(recent + j);
      store(recent + j, fma(subtract(step, usual), splat<kWidth>(kNewestShare), usual));
    }
  }
  return any_less(zero<kWidth>(), excess);
}

template <class Shape>
BAYESLIN_INLINE void WeakPrior::follow(StreamPrior& prior, const double* x, const double* mean,
                                       bool is_centred) {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  constexpr double kStride = 2, kSlack = 16, kLargerStep = 1.25;
  constexpr double kSmallestFollowed = 1e-134;  // a share of its square can still be inverted
  const auto times = [](Pack a, double b)
                         BAYESLIN_INLINE_LAMBDA { return multiply(a, splat<kWidth>(b)); };
  double* const wanted = prior.wanted.data();
  for (Index j = 0, end = Shape::end(surprise.size()); j < end; j += kWidth) {
    const Pack step = abs(subtract(load<kWidth>(x + j), load<kWidth>(mean + j)));
    const Pack old = load<kWidth>(wanted + j),
               seen = times(multiply(step, step), prior.weak_share());
    const Pack target = min(max(old, times(seen, 1 / kSlack)), times(seen, kSlack));
    const Pack moved = min(max(target, times(old, 1 / kStride)), times(old, kStride));
    const Pack usual = load<kWidth>(mean_step.data() + j);
    const Pack least =
        fma(usual, splat<kWidth>(is_centred ? kLargerStep : 0), splat<kWidth>(kSmallestFollowed));
    store(wanted + j,
          where_less(least, multiply(step, load<kWidth>(prior.is_weak.data() + j)), moved, old));
  }
}
#endif

}  // namespace bayeslin
