// Finding the scale of each feature whose stated prior is flat, so that a weak prior can stand in.
//
// A feature's scale is its median step from row to row, which no outlier can set. The first rows
// are kept, and replayed as each one comes, until there are enough for a median.
#pragma once

#include "core/stream/recent_rows.hpp"
#include "core/stream/step.hpp"
#include "core/stream/stream_prior.hpp"

namespace bayeslin {

struct WeakPrior {
  static constexpr Index kWarmUp = 16;  // rows

  // A step beyond this changes the feature's prior: zero while it is closed, and infinite if its
  // prior is stated.
  Buffer surprise;
  bool has_tiny_feature = false;  // a closed feature has moved, but too little to square
  bool is_in_use = false;

  WeakPrior() = default;
  explicit WeakPrior(const StreamPrior& prior);

  bool is_closed(Index j) const { return surprise[j] == 0; }
  void set_step(StreamPrior& prior, Index j, double step);

  // From these rows. Steps are measured from the row before, or if not `from_last`, from zero. Of
  // two middle steps it takes the larger, or if `leans_weak`, the smaller.
  void estimate(StreamPrior& prior, const RecentRows& rows, bool from_last, bool leans_weak);

  // Whether any feature's step from `last` is a surprise. If it `Follows`, each prior also moves
  // towards the size of this step, by so little that it tracks their median.
  template <class Shape, bool Follows>
  BAYESLIN_INLINE bool watch(StreamPrior& prior, const double* x, const double* last) const;

  // Deals with one feature's step, and says what the form must now do with that feature's prior.
  enum class Change { none, open, top_up };
  Change meet(StreamPrior& prior, Index j, double step);

  template <class Archive>
  void fields(Archive& field) {
    field("surprise", surprise);
    field("has_tiny_feature", has_tiny_feature);
  }
};

#ifdef BAYESLIN_TUNED
template <class Shape, bool Follows>
BAYESLIN_INLINE bool WeakPrior::watch(StreamPrior& prior, const double* x,
                                      const double* last) const {
  using namespace simd;
  constexpr int kWidth = Shape::kWidth;
  using Pack = PackOf<kWidth>;
  constexpr double kStride = 1.1;
  const double *const is_weak = prior.is_weak.data(), *const limit = surprise.data();
  double* const wanted = prior.wanted.data();
  Pack excess = zero<kWidth>();
  for (Index j = 0, end = Shape::end(surprise.size()); j < end; j += kWidth) {
    const Pack step = abs(subtract(load<kWidth>(x + j), load<kWidth>(last + j)));
    excess = max(excess, subtract(step, load<kWidth>(limit + j)));
    if constexpr (Follows) {
      const Pack old = load<kWidth>(wanted + j),
                 seen = multiply(multiply(step, step), splat<kWidth>(prior.weak_share()));
      const Pack moved = min(max(seen, multiply(old, splat<kWidth>(1 / kStride))),
                             multiply(old, splat<kWidth>(kStride)));
      const Pack counts = multiply(step, load<kWidth>(is_weak + j));
      store(wanted + j, where_less(splat<kWidth>(kSmallestSquarable), counts, moved, old));
    }
  }
  return any_less(zero<kWidth>(), excess);
}
#endif

}  // namespace bayeslin
