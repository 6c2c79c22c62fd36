#include "core/stream/waves/wave.hpp"

#include "core/base/parallel.hpp"
#include "core/kernels/exponentials.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"
#include "core/moments/accumulate.hpp"

namespace bayeslin {
namespace {

// Each of these limits keeps an error near 10⁻¹¹ of a forecast's std.
constexpr double kMostInflation = 1e4;  // of a feature's variance by those before it
constexpr double kMostSignal = 1e5;     // the squares that the fit explains, over those it leaves
constexpr double kMostLevel = 1e10;     // the mean square of y, over the noise variance
constexpr double kMostStrain = 1e3, kAgreement = 1e-9, kNegligiblePrior = 1e-9;

// Sums outside this range might overflow or vanish on the way.
constexpr double kLeastSum = 1e-100, kLargestSum = 1e100;

bool tracks_residuals(const StreamFit& fit) { return !fit.noise.known || fit.weak.is_in_use; }

Rows rows_of_array(const double* values, Index count, Index stride, Index columns) {
  Rows rows("X", count);
  rows.append({reinterpret_cast<const char*>(values), Dtype::f64, 8 * stride, 8, columns});
  return rows;
}

bool agrees(const Strain& strain, const Junction& end) {
  const auto ratios = strain.inverse_pivots.array() / end.inverse_pivots.array();
  return strain.leverage <= kMostStrain && strain.fall <= kMostStrain &&
         std::abs(strain.objective / end.objective - 1) <= kAgreement &&
         ((ratios - 1).abs() <= kAgreement).all();
}

}  // namespace

Index Wave::stretches_of(Index rows, Index features) {
  const Index most = std::min(rows / shortest(features), kMostStretches);
  // Long stretches spread the cost of their junctions, and twice the lanes keep two threads busy.
  const Index wanted = std::max(rows / (32 * shortest(features)), 2 * kStretchesTogether);
  const Index count = std::min(most, wanted);
  return count < 2 * kStretchesTogether ? kStretchesTogether
                                        : count - count % (2 * kStretchesTogether);
}

Index Wave::rows_among(Index available, Index features) {
  if (available < fewest_rows(features)) return 0;
  const Index unit = stretches_of(available, features) * kRowsAtOnceInLanes;
  const Index rows = available - available % unit;
  return stretches_of(rows, features) == stretches_of(available, features)
             ? rows
             : rows_among(rows, features);
}

Wave::Sums Wave::sums_of(const StreamFit& fit) {
  const Index d = fit.features();
  Matrix root(d, d + 1);
  root.leftCols(d) = std::visit([](const auto& form) { return form.root(); }, fit.form);
  root.col(d) = product(root.leftCols(d), fit.coef());
  Moments moments = Moments::empty(d, 1, false);
  moments.second_moments = gram(root);
  moments.second_moments(d, d) +=
      tracks_residuals(fit) ? fit.noise.objective : *fit.noise.known * fit.mean.weight;
  moments.weight = fit.mean.weight;
  moments.rows = fit.rows;
  moments.mean.origin << fit.mean.x_origin.head(d), fit.mean.y_origin;
  moments.mean.offset << fit.mean.x_offset.head(d), fit.mean.y_offset;
  return {std::move(moments), fit.count, fit.noise.spare_weight};
}

std::optional<Junction> Wave::junction_of(const Sums& sums, const StreamFit& fit, bool fades) {
  const Moments& moments = sums.moments;
  const Index d = moments.features, first = fit.has_intercept;
  const Vector squares = moments.second_moments.diagonal();
  Matrix root = moments.second_moments;
  if (!(squares.array() > kLeastSum && squares.array() < kLargestSum).all() ||
      !(moments.weight > kLeastSum && moments.weight < kLargestSum) || !cholesky(root))
    return std::nullopt;
  const Vector pivots = root.diagonal().cwiseAbs2(), ratios = squares.cwiseQuotient(pivots);
  const Vector coef = solve_upper(root.topLeftCorner(d, d), root.col(d).head(d));
  const double signal = ratios[d] + coef.cwiseAbs2().dot(squares.head(d)) / pivots[d];
  const double noise = fit.noise.known.value_or(pivots[d] / sums.spare_weight);
  const double level = square(moments.mean.origin[d]) + signal * pivots[d] / moments.weight;
  if (!(ratios.head(d).maxCoeff() <= kMostInflation && signal <= kMostSignal &&
        level <= kMostLevel * noise && (fit.noise.known || sums.spare_weight > 1)))
    return std::nullopt;
  // The lanes neither restore a prior that fades, nor count its share of the degrees of freedom.
  if (fades || !fit.noise.known) {
    const double share = fit.prior.wanted.head(d).cwiseQuotient(pivots.head(d)).sum();
    const double penalty =
        fit.prior.wanted.head(d).dot((coef - fit.prior.mean).cwiseAbs2()) / pivots[d];
    // These are the prior's effects on a forecast's variance, and on its mean.
    const double effect =
        fades ? kMostStrain * std::max(share, std::sqrt(share * penalty * moments.weight) / 10)
              : std::max(penalty, share / sums.spare_weight);
    if (fit.prior.rows.size() > 0 || !(effect <= kNegligiblePrior)) return std::nullopt;
  }

  Junction junction{moments.mean.origin, Matrix::Zero(first + d, first + d + 1), Vector(first + d),
                    pivots[d], sums.spare_weight};
  junction.upper.bottomRightCorner(d, d + 1) =
      root.diagonal().head(d).cwiseInverse().asDiagonal() * root.topRows(d);
  junction.inverse_pivots.tail(d) = pivots.head(d).cwiseInverse();
  if (fit.has_intercept) {
    junction.upper.row(0).tail(d + 1) = moments.mean.offset;
    junction.inverse_pivots[0] = 1 / moments.weight;
  }
  return junction;
}

bool Wave::suits(const StreamFit& fit, bool fades) {
  const bool has_noise = !tracks_residuals(fit) || fit.noise.have_targets_varied();
  return has_noise && fit.mean.weight > 0 && !(fades && fit.prior.level.weight > 0) &&
         !fit.has_lost_accuracy() && fit.is_form_intact() && junction_of(sums_of(fit), fit, fades);
}

void Wave::add_up(const StreamFit& fit, const CheckedRows& rows, const Vector& log_decays) {
  const Index d = fit.features();
  std::vector<Sums> parts(static_cast<size_t>(count_));
  Vector kept = Vector::Ones(count_);  // of the rows before each stretch, by its end
  parallel_for(count_, volume(rows.count, d + 8, d + 8), [&](Index k) {
    poll_interrupt();
    const CheckedRows part = rows.slice(k * length_, length_);
    Vector weights = Numbers(part.weights, length_);
    if (log_decays.size() > 0) {
      Vector left(length_);
      double total = 0;
      for (Index i = length_ - 1; i >= 0; --i) {
        left[i] = total;
        total += log_decays[k * length_ + i];
      }
      exponentials(left.data(), length_, left.data());
      weights.array() *= left.array();
      kept[k] = std::exp(total);
    }
    const double count = weights.sum();
    if (part.spreads) weights.array() /= Numbers(part.spreads, length_).array();
    Data data{
        rows_of_array(part.x, length_, part.stride, d), rows_of_array(part.y, length_, 1, 1), {}};
    if ((weights.array() != 1).any()) data.weight = Rows::of(weights);
    parts[size_t(k)] = {accumulate_at_once(data, false), count, count};
  });

  sums_.reserve(size_t(count_ + 1));
  sums_.push_back(sums_of(fit));
  for (Index k = 0; k < count_; ++k) {
    const Sums& part = parts[size_t(k)];
    Sums& next = sums_.emplace_back(sums_.back());
    next.count = kept[k] * next.count + part.count;
    next.spare_weight = kept[k] * next.spare_weight + part.count;
    next.moments.weight *= kept[k];
    next.moments.second_moments *= kept[k];
    if (part.moments.weight == 0) continue;
    if (fit.has_intercept) {
      next.moments.merge(part.moments);
    } else {
      const Vector mean = part.moments.mean.origin + part.moments.mean.offset;
      next.moments.second_moments +=
          part.moments.second_moments + part.moments.weight * row_gram(mean);
      next.moments.weight += part.moments.weight;
    }
  }
}

Wave::Wave(const StreamFit& fit, const CheckedRows& rows, const Vector& log_decays,
           bool forecasts_before_fading, const Trace& trace, const std::function<void()>& aside)
    : count_(stretches_of(rows.count, fit.features())), length_(rows.count / count_) {
  const Index d = fit.features(), lanes = lane_count();
  const bool fades = log_decays.size() > 0;
  try {
    add_up(fit, rows, log_decays);
  } catch (const std::invalid_argument&) {
    return;  // the squares overflow in moments, which the row loop may yet bear
  }
  std::vector<Junction> junctions(sums_.size());
  parallel_for(count_ + 1, 8 * double(count_) * volume(d + 8, d + 8, d), [&](Index k) {
    junctions[size_t(k)] = junction_of(sums_[size_t(k)], fit, fades).value_or(Junction());
  });
  Index usable = 0;
  while (usable <= count_ && junctions[size_t(usable)].origin.size() > 0) ++usable;
  if (--usable <= 0) return;
  std::fill(junctions.begin() + usable + 1, junctions.end(), junctions[0]);

  Vector decays(log_decays.size());
  exponentials(log_decays.data(), decays.size(), decays.data());
  const LaneRules rules{fit.has_intercept, fit.noise.known, fades ? decays.data() : nullptr,
                        forecasts_before_fading};
  std::vector<Strain> strains(static_cast<size_t>(count_));
  parallel_for(1 + ceil_divide(usable, lanes), 2 * volume(rows.count, d + 8, d + 8),
               [&](Index task) {
                 if (task == 0) return aside();
                 const Index k = (task - 1) * lanes;
                 forecast_in_lanes(rows, k * length_, length_, rules, &junctions[size_t(k)], trace,
                                   &strains[size_t(k)]);
               });
  while (sound_ < usable && agrees(strains[size_t(sound_)], junctions[size_t(sound_ + 1)]))
    ++sound_;
}

void Wave::finish(StreamFit& fit) const {
  const Sums& sums = sums_[size_t(sound_)];
  const Index d = fit.features();
  Matrix root = sums.moments.second_moments;
  cholesky(root);
  const Matrix upper = root.topLeftCorner(d, d).triangularView<Eigen::Upper>();
  const Vector coef = solve_upper(upper, root.col(d).head(d));
  fit.set_form(upper, coef);
  const Centre& mean = sums.moments.mean;
  fit.mean.start_at(mean.origin.data(), mean.origin[d], sums.moments.weight);
  fit.mean.x_offset.head(d) = mean.offset.head(d);
  fit.mean.y_offset = mean.offset[d];
  fit.count = sums.count;
  if (!tracks_residuals(fit)) return;
  fit.noise.objective = square(root(d, d));
  fit.noise.spare_weight = sums.spare_weight;
  fit.noise.set_penalty(fit.prior.penalty(coef.data(), Vector(d).data()));
}

}  // namespace bayeslin
