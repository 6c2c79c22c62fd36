#include "core/glm/working.hpp"

#include "core/data/checks.hpp"
#include "core/data/pass.hpp"
#include "core/data/sparse_copy.hpp"
#include "core/kernels/row_products.hpp"
#include "core/kernels/vectors.hpp"
#include "core/linalg/products.hpp"
#include "core/moments/accumulate.hpp"
#include "core/posterior/predict.hpp"

namespace bayeslin::glm {
namespace {

using Sum = WorkingSums;

// Fills the rows of `columns` from `start` on, which are those of `part`.
void fill_working(const Round& round, const Likelihood& likelihood, const Outcome& part,
                  const Predictors& given, Index start, Matrix& columns, WorkingSums& sums) {
  OutcomeBlock rows;
  Terms terms, earlier;
  double eta[Terms::kRows], before[Terms::kRows];
  for (Index first = 0; first < part.data.rows(); first += Terms::kRows) {
    rows.load(part, first);
    const Index count = rows.count, at = start + first;
    for (Index i = 0; given.now && i < count; ++i) eta[i] = given.now[at + i] + rows.offset[i];
    for (Index i = 0; !given.now && i < count; ++i) {
      const bool repeats = i > 0 && rows.y[i] == rows.y[i - 1];
      eta[i] = repeats ? eta[i - 1] : likelihood.start(rows.y[i], round.mean);
    }
    likelihood.terms(eta, rows.y, count, terms);
    if (given.before) {
      for (Index i = 0; i < count; ++i) before[i] = given.before[at + i] + rows.offset[i];
      likelihood.terms(before, rows.y, count, earlier);
      add_step_sums(rows, eta, before, terms, earlier, sums);
    }
    weigh_block(rows, eta, terms, round.uses_expected, &columns(at, 0), &columns(at, 1), sums);
    std::copy_n(rows.frequency, count, &columns(at, 2));
    for (Index i = 0; given.variances && i < count; ++i) {
      const double pull = rows.amount[i] * given.variances[at + i] * terms.slope[i] / 2;
      columns(at + i, 0) -= columns(at + i, 3) = pull != 0 ? pull / columns(at + i, 1) : 0;
    }
    for (Index i = 0; given.now && likelihood.has_shape() && i < count; ++i) {
      if (rows.frequency[i] == 0) continue;
      auto [score, curvature, of_score, of_weight] = likelihood.shape_terms(eta[i], rows.y[i]);
      if (given.variances)
        score -= given.variances[at + i] * of_weight / 2 + given.skews[at + i] * of_score;
      sums.values.segment<3>(Sum::kShapeScore) +=
          rows.frequency[i] * Eigen::Vector3d(score, curvature, score * score);
    }
  }
}

// Returns a column for each of the function's.
Matrix values_of(const Rows& rows, const LinearFunction& function) {
  constexpr Index kFewColumns = 2, kShortRow = 8;
  const Index count = function.coef.cols();
  const double* const plain = rows.plain_rows();
  if (!plain || count > kFewColumns || rows.columns() < kShortRow) {
    Matrix values(count, rows.rows());
    predict(rows, function, {values.data(), count});
    return values.transpose();
  }
  Matrix values(rows.rows(), count);
  for (Index k = 0; k < count; ++k) {
    row_dots(plain, rows.plain_stride(), rows.rows(), function.mean.origin,
             function.coef.col(k).data(), &values(0, k));
    values.col(k).array() += function.level[k] - function.mean.offset.dot(function.coef.col(k));
  }
  if (!std::isfinite(values.col(0).sum())) check_rows(rows);
  return values;
}

// Returns how many rows a task takes. They stay in cache if their moments are small enough.
Index rows_of_task(const Rows& x, bool precise) {
  constexpr Index kCachedValues = 1 << 16, kWidestToShare = 700;
  const Index d = x.columns(), entries = SparseCopy::entries_in_row(x) + 2;
  if (x.sparse() || d > kWidestToShare || (precise && d > x.rows()))
    return std::max<Index>(x.rows(), 1);
  return std::max({kCachedValues / entries, 16 * d, 16 * d * d / (entries * entries)});
}

}  // namespace

Matrix Round::columns(const Outcome& outcome, const Predictors& eta, WorkingSums& sums) const {
  constexpr Index kChunk = 1 << 13;
  const auto likelihood = make_likelihood(family);
  Matrix found(outcome.data.rows(), eta.variances ? 4 : 3);
  sums = add_up(outcome.data, kChunk, 200, sums, [&](const Data& part, Index start) {
    WorkingSums of_part;
    fill_working(*this, *likelihood, outcome.slice(start, part.rows()), eta, start, found, of_part);
    return of_part;
  });
  return found;
}

Moments Round::moments(const Outcome& outcome, const LinearFunction* function, bool precise,
                       WorkingSums& sums) const {
  const Rows& x = outcome.data.x;
  if (function && function->coef.rows() != x.columns()) refuse("the rows do not match the fit");
  const auto likelihood = make_likelihood(family);
  const Index step = rows_of_task(x, precise);
  Moments total = Moments::empty(x.columns(), 1, precise);
  const double flops = double(x.rows()) * (200 + square(double(x.columns() + 8)));
  parallel_in_order(ceil_divide(x.rows(), step), step < x.rows() ? flops : 0, [&](Index task) {
    const Outcome part = outcome.slice(task * step, std::min(step, x.rows() - task * step));
    const Matrix eta = function ? values_of(part.data.x, *function) : Matrix();
    const Predictors given{function ? eta.data() : nullptr, eta.cols() > 1 ? &eta(0, 1) : nullptr};
    Matrix columns(part.data.rows(), 3);
    WorkingSums of_part;
    fill_working(*this, *likelihood, part, given, 0, columns, of_part);
    const Data working{part.data.x, Rows::of(columns.col(0)), Rows::of(columns.col(1))};
    auto found = std::make_shared<Moments>(step < x.rows() ? accumulate_at_once(working, precise)
                                                           : accumulate(working, precise));
    found->scaling = {columns.col(2).sum(), 0};
    return [&, found, of_part] {
      sums += of_part;
      if (total.weight > 0) return total.merge(*found);
      found->rows += total.rows;
      total = std::move(*found);
    };
  });
  return total;
}

Data working_data(const Rows& x, Matrix columns) {
  static constexpr double kOne = 1;
  const auto held = std::make_shared<const Matrix>(std::move(columns));
  Rows ones("noise_scale", x.rows()), with_shift = x;
  ones.append({reinterpret_cast<const char*>(&kOne), Dtype::f64, 0, 8, 1});
  if (held->cols() > 3) with_shift.append(Rows::of(held->col(3)).segments()[0]);
  return {with_shift, Rows::of(held->col(0)), Rows::of(held->col(1)),
          Data::Scaled{ones, Rows::of(held->col(2)), held}};
}

Matrix losses_and_gradients(const Family& family, const Outcome& outcome,
                            const LinearFunction& function) {
  constexpr Index kChunk = 2048;
  const Rows& x = outcome.data.x;
  const Index d = x.columns(), count = function.coef.cols();
  const auto likelihood = make_likelihood(family);
  const Sparse* const sparse = x.sparse();
  const Matrix none = Matrix::Zero(sparse ? 2 : d + 2, count);
  const double flops = 4 * double((d + 50) * count);
  const Matrix of_sparse = sparse ? values_of(x, function) : Matrix();
  return add_up(outcome.data, kChunk, flops, none, [&](const Data& data, Index start) {
    const Outcome part = outcome.slice(start, data.rows());
    Matrix found = none, scores(data.rows(), count);
    const Matrix all =
        sparse ? of_sparse.middleRows(start, data.rows()) : values_of(data.x, function);
    OutcomeBlock rows;
    Terms terms;
    double eta[Terms::kRows];
    for (Index first = 0; first < data.rows(); first += Terms::kRows) {
      rows.load(part, first);
      for (Index k = 0; k < count; ++k) {
        for (Index i = 0; i < rows.count; ++i) eta[i] = all(first + i, k) + rows.offset[i];
        likelihood->terms(eta, rows.y, rows.count, terms);
        found(0, k) += dot(terms.loss, rows.amount, rows.count);
        multiply_by(rows.amount, rows.count, terms.score);
        std::copy_n(terms.score, rows.count, &scores(first, k));
      }
    }
    found.row(1) = scores.colwise().sum();
    if (sparse || d == 0) return found;
    if (const double* const plain = data.x.plain_rows()) {
      add_row_products(plain, data.x.plain_stride(), scores, function.mean.origin.data(),
                       found.bottomRows(d));
    } else {
      Block block(data.rows(), d);
      data.x.pack(0, data.rows(), function.mean.origin.data(), block);
      found.bottomRows(d) = transposed_product(block.view(), scores);
    }
    return found;
  });
}

Matrix row_terms(const Family& family, const Outcome& outcome, const VectorView& given) {
  if (given.size() != outcome.data.rows()) refuse("each row needs a forecast");
  const auto likelihood = make_likelihood(family);
  Matrix found(given.size(), 3);
  OutcomeBlock rows;
  Terms terms;
  double eta[Terms::kRows];
  for (Index first = 0; first < given.size(); first += Terms::kRows) {
    rows.load(outcome, first);
    for (Index i = 0; i < rows.count; ++i) eta[i] = given[first + i] + rows.offset[i];
    likelihood->terms(eta, rows.y, rows.count, terms);
    for (Index i = 0; i < rows.count; ++i) {
      const double trials = rows.trials[i], expected = std::max(terms.expected[i], kTiny);
      found.row(first + i) << trials * (terms.loss[i] - likelihood->least_loss(rows.y[i])),
          terms.score[i] * std::sqrt(trials / expected), trials * expected;
    }
  }
  return found;
}

}  // namespace bayeslin::glm
