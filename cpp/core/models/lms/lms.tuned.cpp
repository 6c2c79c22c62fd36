#include "core/models/lms/lms.hpp"

#include "core/base/parallel.hpp"
#include "core/data/checks.hpp"
#include "core/kernels/simd.hpp"

namespace bayeslin {
namespace {

// The trainer reads rows through this class or its sparse counterpart. Rows are numbered within the
// run that was last loaded.
class DenseRows {
 public:
  DenseRows(const Data& data, Index capacity, const Standardiser* standard)
      : x_(data.x),
        standard_(standard),
        is_in_place_(x_.plain_rows() && !standard),
        size_(x_.columns()),
        room_(size_, is_in_place_ ? 0 : capacity),
        stride_(is_in_place_ ? x_.plain_stride() : size_) {}

  void load(Index first, Index count) {
    values_ = is_in_place_ ? x_.plain_rows() + first * stride_ : room_.data();
    if (!is_in_place_ && !x_.plain_rows()) x_.copy(first, count, room_.data(), size_);
    for (Index i = 0; i < count && standard_; ++i) {
      double* const to = room_.data() + i * size_;
      standardise(x_.plain_rows() ? x_.plain_rows() + (first + i) * x_.plain_stride() : to, to);
    }
    const Upcoming upcoming = x_.upcoming(first + count, count);
    prefetcher_ = {upcoming.start ? upcoming.start : values_, upcoming.bytes,
                   count * ceil_divide(size_, kPerCacheLine)};
  }
  BAYESLIN_INLINE double squared_norm(Index i) {
    for (Index j = 0; j < size_; j += kPerCacheLine) prefetcher_.advance();
    return dot(i, row(i));
  }
  BAYESLIN_INLINE double dot(Index i, const double* w) const {
    using namespace simd;
    const double* const x = row(i);
    Pack even = zero(), odd = zero();
    Index j = 0;
    for (; j + 2 * kWidth <= size_; j += 2 * kWidth) {
      even = fma(simd::load(x + j), simd::load(w + j), even);
      odd = fma(simd::load(x + j + kWidth), simd::load(w + j + kWidth), odd);
    }
    double total = sum(simd::add(even, odd));
    for (; j < size_; ++j) total = scalar_fma(x[j], w[j], total);
    return total;
  }
  BAYESLIN_INLINE void add(Index i, double step, double* w) const {
    using namespace simd;
    const double* const x = row(i);
    Index j = 0;
    for (; j + 2 * kWidth <= size_; j += 2 * kWidth) {
      store(w + j, fma(splat(step), simd::load(x + j), simd::load(w + j)));
      store(w + j + kWidth,
            fma(splat(step), simd::load(x + j + kWidth), simd::load(w + j + kWidth)));
    }
    for (; j < size_; ++j) w[j] = scalar_fma(step, x[j], w[j]);
  }

  template <class Visit>
  void for_each(Index i, Visit visit) const {
    for (Index j = 0; j < size_; ++j) visit(j, row(i)[j]);
  }

 private:
  const double* row(Index i) const { return values_ + i * stride_; }

  BAYESLIN_INLINE void standardise(const double* from, double* to) const {
    const double *const centre = standard_->centre.data(), *const inverse =
                                                               standard_->inverse.data();
    simd::for_packs(0, size_, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
      put(to, simd::multiply(simd::subtract(get(from), get(centre)), get(inverse)));
    });
  }

  const Rows& x_;
  const Standardiser* standard_;
  bool is_in_place_;
  Index size_;
  Matrix room_;
  Index stride_;
  const double* values_ = nullptr;
  Prefetcher prefetcher_;
};

class SparseRows {
 public:
  SparseRows(const Sparse& x, const Standardiser* standard)
      : given_(x), x_(x), standard_(standard) {
    for (Index j = 0; standard && j < x.columns; ++j) {
      if (standard->centre[j] != 0) centred_.push_back(j);
    }
  }
  void load(Index first, Index count) {
    first_ = standard_ ? 0 : first;
    if (standard_) standardise(first, count);
  }
  double squared_norm(Index i) const {
    double total = 0;
    x_.for_each(first_ + i, [&](Index, double value) { total += square(value); });
    return total;
  }
  double dot(Index i, const double* w) const { return x_.dot(first_ + i, w); }
  void add(Index i, double step, double* w) const {
    x_.for_each(first_ + i, [&](Index j, double value) { w[j] += step * value; });
  }
  template <class Visit>
  void for_each(Index i, Visit visit) const {
    x_.for_each(first_ + i, visit);
  }

 private:
  // Makes x_ a standardised copy of these rows. A centred feature has an entry in every row.
  void standardise(Index first, Index count) {
    starts_.assign(1, 0);
    places_.clear();
    values_.clear();
    const auto push = [&](Index j, double value) {
      places_.push_back(static_cast<std::int32_t>(j));
      values_.push_back((value - standard_->centre[j]) * standard_->inverse[j]);
    };
    for (Index i = first; i < first + count; ++i) {
      auto next = centred_.begin();
      given_.for_each(i, [&](Index j, double value) {
        for (; next != centred_.end() && *next <= j; ++next) {
          if (*next < j) push(*next, 0);
        }
        push(j, value);
      });
      for (; next != centred_.end(); ++next) push(*next, 0);
      starts_.push_back(length(values_));
    }
    x_ = {count, given_.columns, true, starts_.data(), places_.data(), values_.data()};
  }

  const Sparse& given_;
  Sparse x_;
  const Standardiser* standard_;
  Indices centred_;
  std::vector<std::int64_t> starts_;
  std::vector<std::int32_t> places_;
  std::vector<double> values_;
  Index first_ = 0;
};

// One call's training. Rows are loaded in runs of `capacity`. A batch longer than that is read
// twice: once for its errors, and once for its step.
template <class X>
class Trainer {
 public:
  Trainer(const Lms& start, Lms& state, X rows, const Data& data, const LmsOptions& options,
          Index capacity)
      : start_(start),
        state_(state),
        rows_(std::move(rows)),
        data_(data),
        options_(options),
        capacity_(capacity),
        total_(data.y.rows()),
        targets_(data.y.columns()),
        y_(targets_, capacity),
        weights_(capacity),
        errors_(targets_, std::min(options.batch_size, total_)),
        shares_(errors_.cols()) {}

  void run() {
    constexpr double kBeyondTargets = 10, kBeyondUntrained = 4;  // in squares
    for (Index epoch = 0; epoch < options_.epochs; ++epoch) {
      squared_errors_ = untrained_errors_ = Vector::Zero(targets_);
      double weight = 0;
      if (errors_.size() == 1) {  // the usual case, where the loops over rows and targets vanish
        for (Index row = 0; row < total_; ++row) weight += train_batch(row, 1, 1);
      } else {
        for (Index first = 0; first < total_; first += errors_.cols()) {
          weight += train_batch(first, std::min(errors_.cols(), total_ - first), targets_);
        }
      }
      // Diverging means errors well beyond those of not training at all, or beyond any target.
      const auto limit = (kBeyondTargets * weight * state_.largest_target.array().square())
                             .min(kBeyondUntrained * untrained_errors_.array());
      if (can_amplify() && !(squared_errors_.array() <= limit).all()) refuse_rate();
    }
    if (state_.coef.allFinite() && state_.intercept.allFinite()) return;
    if (can_amplify()) refuse_rate();
    refuse("the coefficients overflow: y is too large for the scale of X. Rescale the data");
  }

 private:
  bool can_amplify() const {
    return options_.learning_rate.value_or(0) * state_.largest_energy > 2;
  }

  [[noreturn]] void refuse_rate() const {
    refuse("LMS diverges with learning_rate=", *options_.learning_rate,
           ". A stable rate for these ", "rows is ", state_.default_rate(),
           "; learning_rate=None chooses one");
  }

  // A step is of the size of y / X², which can leave the range of a double where y / X does not.
  EIGEN_DONT_INLINE void add_in_two_factors(Index row, double rate, double error, Index target) {
    if (rate == 0 || error == 0) return;
    rows_.for_each(reach(row),
                   [&](Index j, double value) { state_.coef(j, target) += rate * value * error; });
  }

  // Makes sure that a row is loaded, and returns its number within the run.
  BAYESLIN_INLINE Index reach(Index row) {
    if (row < loaded_ || row >= loaded_end_) load(row);
    return row - loaded_;
  }

  void load(Index row) {
    poll_interrupt();
    const Index count = std::min(capacity_, total_ - row);
    rows_.load(row, count);
    data_.y.copy(row, count, y_.data(), targets_);
    data_.weights(row, count, weights_.data());
    loaded_ = row;
    loaded_end_ = row + count;
  }

  BAYESLIN_INLINE double train_batch(Index first, Index count, Index targets) {
    const double one = options_.fit_intercept ? 1 : 0;
    double energy = 0, weight = 0;
    for (Index b = 0; b < count; ++b) {
      const Index i = reach(first + b);
      const double squares = rows_.squared_norm(i) + one;
      if (!(squares < kHuge) || !is_usable_weight(weights_[i])) check_rows(data_, first + b, 1);
      const double share = !options_.normalized ? weights_[i]
                           : squares > 0        ? weights_[i] / squares
                                                : 0;
      shares_[b] = share;
      energy += share * squares;
      weight += weights_[i];
      for (Index t = 0; t < targets; ++t) {
        if (!is_usable(y_(t, i))) check_rows(data_, first + b, 1);
        const double error = y_(t, i) - state_.intercept[t] - rows_.dot(i, &state_.coef(0, t));
        errors_(t, b) = error;
        squared_errors_[t] += weights_[i] * square(error);
        const double untrained =
            !can_amplify() ? error
                           : y_(t, i) - start_.intercept[t] - rows_.dot(i, &start_.coef(0, t));
        untrained_errors_[t] += weights_[i] * std::max(square(untrained), square(y_(t, i)));
        if (weights_[i] > 0) {
          state_.largest_target[t] = std::max(state_.largest_target[t], std::abs(y_(t, i)));
        }
      }
    }
    if (energy > state_.largest_energy || rate_ == 0) {
      state_.largest_energy = std::max(state_.largest_energy, energy);
      if (!(energy < kLargestSquare))
        refuse("the sum of squares of X would overflow. Rescale the data");
      rate_ = options_.learning_rate.value_or(state_.default_rate());
    }
    for (Index b = 0; b < count; ++b) {
      const Index i = reach(first + b);
      for (Index t = 0; t < targets; ++t) {
        const double step = rate_ * (shares_[b] * errors_(t, b));
        if (std::abs(step) > kTiny && std::abs(step) < kHuge) {
          rows_.add(i, step, &state_.coef(0, t));
        } else {
          add_in_two_factors(first + b, rate_ * shares_[b], errors_(t, b), t);
        }
        if (options_.fit_intercept) state_.intercept[t] += step;
      }
    }
    return weight;
  }

  const Lms& start_;
  Lms& state_;
  X rows_;
  const Data& data_;
  const LmsOptions& options_;
  const Index capacity_, total_, targets_;
  Matrix y_;
  Vector weights_;
  Matrix errors_;  // of the batch
  Vector shares_;
  Vector squared_errors_, untrained_errors_;
  Index loaded_ = 0, loaded_end_ = 0;
  double rate_ = 0;
};

template <class MakeRows>
Lms train(const Lms& state, const Data& data, const LmsOptions& options, Index fits,
          MakeRows make_rows) {
  const Index targets = data.y.columns();
  if (data.x.columns() != state.coef.rows() || targets != state.coef.cols() ||
      targets != state.intercept.size() || targets != state.largest_target.size()) {
    refuse("the rows do not match the model");
  }
  if (options.batch_size < 1) refuse("batch_size must be at least 1");
  // A run holds a whole number of batches, if a batch is small enough.
  const Index capacity = options.batch_size <= 8 * fits ? round_up(fits, options.batch_size) : fits;
  Lms trained = state;
  Trainer(state, trained, make_rows(capacity), data, options, capacity).run();
  return trained;
}

Lms train_in_any_form(const Lms& state, const Data& data, const LmsOptions& options,
                      const Standardiser* standard) {
  constexpr Index kValuesInCache = 1024, kLeastRows = 8, kSparseRows = 512;
  if (const Sparse* x = data.x.sparse(); x && x->by_rows)
    return train(state, data, options, kSparseRows,
                 [&](Index) { return SparseRows(*x, standard); });
  return train(state, data, options, kValuesInCache / data.x.columns() + kLeastRows,
               [&](Index capacity) { return DenseRows(data, capacity, standard); });
}

}  // namespace

Lms train_lms(const Lms& state, const Data& data, const LmsOptions& options) {
  return train_in_any_form(state, data, options, nullptr);
}

Lms train_lms(const Lms& state, const Data& data, const LmsOptions& options,
              const Standardiser& standard) {
  const Index d = state.coef.rows(), targets = state.coef.cols();
  if (standard.inverse.size() != d || state.intercept.size() != targets)
    refuse("the rows do not match the model");
  // A feature whose inverse is zero is zero in every row, so its coefficient passes through.
  const auto factor = [&](Index j) { return standard.inverse[j] > 0 ? standard.inverse[j] : 1; };
  Lms start = state;
  for (Index t = 0; t < targets; ++t) {
    for (Index j = 0; j < d; ++j) {
      start.intercept[t] += standard.centre[j] * state.coef(j, t);
      start.coef(j, t) /= factor(j);
    }
  }
  Lms trained = train_in_any_form(start, data, options, &standard);
  for (Index t = 0; t < targets; ++t) {
    for (Index j = 0; j < d; ++j) {
      trained.coef(j, t) *= factor(j);
      trained.intercept[t] -= standard.centre[j] * trained.coef(j, t);
    }
  }
  if (!trained.coef.allFinite() || !trained.intercept.allFinite())
    refuse("the coefficients overflow: y is too large for the scale of X. Rescale the data");
  return trained;
}

}  // namespace bayeslin
