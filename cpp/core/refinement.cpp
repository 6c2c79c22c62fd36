#include "refinement.hpp"

#include "linalg.hpp"
#include "parallel.hpp"
#include "rank.hpp"

namespace bayeslin {
namespace {

using Wide = std::vector<TwoDoubles>;
constexpr Index kLanes = 8;

// Parameters and gradients both have the intercept last.
struct Residuals {
  Wide gradient;  // [X, 1]ᵀ(ω r)
  double rss = 0;
};

// Σ x[i] (high[i] + low[i]), in lanes that the compiler can vectorise. `count` is padded.
TwoDoubles exact_dot(const double* x, const double* high, const double* low, Index count) {
  double sums[kLanes] = {}, errors[kLanes] = {};
  for (Index i = 0; i < count; i += kLanes) {
    for (Index k = 0; k < kLanes; ++k)
      add_product(sums[k], errors[k], x[i + k], high[i + k], low[i + k]);
  }
  TwoDoubles total;
  for (Index k = 0; k < kLanes; ++k) total = total + TwoDoubles{sums[k], errors[k]};
  return total;
}

void subtract_column(const double* __restrict x, TwoDoubles w, double* __restrict high,
                     double* __restrict low, Index count) {
  for (Index i = 0; i < count; ++i) add_product(high[i], low[i], x[i], -w.high, -w.low);
}

Residuals residuals_of_chunk(const Data& data, Index target, const Wide& w, Index begin,
                             Index end) {
  constexpr Index kRows = 192;
  const Index d = data.x.columns();
  const Vector zeros = Vector::Zero(std::max(d, data.y.columns()));
  Block block(kRows, d + 1), y(kRows, 1);
  Vector high(kRows), low(kRows), weights(kRows);
  Residuals result{Wide(d + 1)};
  for (Index first = begin; first < end; first += kRows) {
    const Index count = std::min(kRows, end - first);
    data.x.pack(first, count, zeros.data(), block);
    std::fill_n(block.column(d), count, 1.0);
    data.y.pack(first, count, target, 1, zeros.data(), y);
    data.weights(first, count, weights.data());
    high.setZero();
    low.setZero();
    high.head(count) = y.view();
    for (Index j = 0; j <= d; ++j)
      subtract_column(block.column(j), w[j], high.data(), low.data(), count);
    for (Index i = 0; i < count; ++i) {
      const TwoDoubles r = exact_sum(high[i], low[i]), weighted = r * TwoDoubles{weights[i], 0};
      result.rss += weighted.high * r.high;
      high[i] = weighted.high;
      low[i] = weighted.low;
    }
    for (Index j = 0; j <= d; ++j) {
      result.gradient[j] = result.gradient[j] + exact_dot(block.column(j), high.data(), low.data(),
                                                          round_up(count, kLanes));
    }
  }
  return result;
}

Residuals residuals(const Data& data, Index target, const Wide& w) {
  constexpr Index kChunk = 3072;
  Residuals total{Wide(w.size())};
  const double flops = 40.0 * double(data.rows()) * double(w.size());
  parallel_in_order(ceil_divide(data.rows(), kChunk), flops, [&](Index i) {
    const Index end = std::min(data.rows(), (i + 1) * kChunk);
    return [&total, part = residuals_of_chunk(data, target, w, i * kChunk, end)] {
      total.rss += part.rss;
      for (Index j = 0; j < length(part.gradient); ++j) {
        total.gradient[j] = total.gradient[j] + part.gradient[j];
      }
    };
  });
  return total;
}

}  // namespace

void refine(const Data& data, Index target, Posterior& posterior) {
  const Precision& precision = *posterior.precision;
  const Index d = posterior.features(), rank = precision.rank();
  if (data.x.columns() != d || target >= data.y.columns())
    refuse("the rows do not match the moments");
  const auto column = [&](Index i) { return precision.is_deficient() ? precision.kept[i] : i; };
  const auto mean = [&](Index j) {
    return TwoDoubles{posterior.mean.origin[j], posterior.mean.offset[j]};
  };

  // Only the kept columns are refined, so the dropped ones first hand over their share.
  Vector basic(rank);
  for (Index i = 0; i < rank; ++i) basic[i] = posterior.coef[column(i)];
  if (precision.is_deficient()) basic += precision.dependence * posterior.coef(precision.dropped);
  Wide w(d + 1);
  w[d].high = posterior.level;
  for (Index i = 0; i < rank; ++i) {
    w[column(i)].high = basic[i];
    w[d] = w[d] + mean(column(i)) * TwoDoubles{-basic[i], 0};
  }

  const Vector norms = column_norms(precision.root);
  const double contraction = std::min(1.0, 100 * posterior.accuracy.coef);
  double rss = 0, error = kInfinity, first_size = 0, last_size = kInfinity;
  for (int round = 0; round < 10 && error > kEpsilon * 1e-3; ++round) {
    const Residuals r = residuals(data, target, w);
    const TwoDoubles total = posterior.has_intercept ? r.gradient[d] : TwoDoubles{};
    Vector centred(rank);
    for (Index i = 0; i < rank; ++i) {
      centred[i] =
          (r.gradient[column(i)] + mean(column(i)) * TwoDoubles{-total.high, -total.low}).high;
    }
    const Vector rotated = solve_upper_transposed(precision.root, centred);
    const Vector step = solve_upper(precision.root, rotated);
    const double size = step.cwiseProduct(norms).stableNorm();
    if (!std::isfinite(size + r.rss + total.high) || (round > 0 && size > 1e3 * first_size)) return;
    if (round > 1 && size >= last_size) break;
    if (round == 0) first_size = size;
    last_size = size;

    const double lift = total.high / posterior.weight;
    rss = r.rss - rotated.squaredNorm() - lift * total.high;
    w[d] = w[d] + TwoDoubles{lift, 0};
    for (Index i = 0; i < rank; ++i) {
      w[column(i)] = w[column(i)] + TwoDoubles{step[i], 0};
      w[d] = w[d] + mean(column(i)) * TwoDoubles{-step[i], 0};
      basic[i] = w[column(i)].high;
    }
    // What this step leaves wrong, against the smallest term that is more than rounding.
    const Vector terms = basic.cwiseProduct(norms).cwiseAbs();
    const double smallest = rank > 0 ? std::max(terms.minCoeff(), 1e-8 * terms.maxCoeff()) : 0;
    error = size > 0 ? contraction * size / smallest : 0;
  }

  if (precision.is_deficient()) {
    posterior.coef = least_norm(precision.kept, precision.dropped, precision.dependence, basic);
    for (Index j = 0; j < d; ++j)
      w[d] = w[d] + mean(j) * (w[j] + TwoDoubles{-posterior.coef[j], 0});
  } else {
    posterior.coef = basic;
  }
  posterior.intercept = w[d].high;
  const double fit_size = basic.cwiseProduct(norms).stableNorm();
  if (fit_size > 0) {
    posterior.rss = std::max({rss, square(kEpsilon * kEpsilon * fit_size), 1e-307});
    posterior.accuracy = {std::min(posterior.accuracy.coef, last_size / fit_size), 0};
  }
}

}  // namespace bayeslin
