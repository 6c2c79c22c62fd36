#include "core/groups/fit.hpp"

#include "core/groups/learn.hpp"
#include "core/linalg/products.hpp"
#include "core/linalg/triangular.hpp"

namespace bayeslin::hierarchical {
namespace {

void check_factors(const Reduced& reduced, const std::vector<Factor>& factors) {
  if (factors.empty()) refuse("there is no factor");
  if (const auto& crossing = reduced.crossing) {
    bool fits = length(factors) == crossing->table.factors();
    for (Index f = 0; fits && f < length(factors); ++f) {
      const Factor& factor = factors[crossing->order[f]];
      fits = factor.groups == crossing->table.sizes[f] && factor.varying.empty();
    }
    if (!fits) refuse("a factor does not match the table");
    return;
  }
  for (const Factor& factor : factors) {
    const auto is_group = [&](Code code) { return code >= 0 && code < factor.groups; };
    const auto is_reduced = [&](Index j) {
      return std::count(reduced.varying.begin(), reduced.varying.end(), j) == 1;
    };
    const bool fits =
        factors.size() == 1
            ? factor.groups == reduced.groups && factor.varying == reduced.varying
            : length(factor.codes) == reduced.groups &&
                  std::all_of(factor.codes.begin(), factor.codes.end(), is_group) &&
                  std::all_of(factor.varying.begin(), factor.varying.end(), is_reduced);
    if (!fits) refuse("a factor does not match the summary");
  }
}

// Returns the features whose prior was to be learned in their own scale, but which have none.
Indices constant_features(const WhitenedDesign& design, const Priors& priors) {
  Indices found;
  for (Index j = 0; j + 1 < design.centre.size() && priors.plain == Priors::Plain::shared; ++j) {
    const auto is_among = [&](const Indices& all) { return std::count(all.begin(), all.end(), j); };
    if (design.spread[j] <= kRoundingOfConstant * std::abs(design.centre[j]) &&
        !is_among(priors.unscaled) && !is_among(priors.flat))
      found.push_back(j);
  }
  return found;
}

FittedFactor fitted_factor(const WhitenedDesign& design, Index t, const Shapes& shapes,
                           Index first) {
  const WhitenedDesign::Term& term = design.terms[t];
  const Matrix zero = Matrix::Zero(term.size(), term.size());
  FittedFactor factor{term.groups, first, term.varying, zero, zero};
  for (Index b = 0; b < length(design.blocks); ++b) {
    const WhitenedDesign::Block& block = design.blocks[b];
    if (block.term != t) continue;
    const auto columns = Eigen::seqN(block.first, block.size());
    const Matrix root = product(block.to_effects, shapes[b].root());
    factor.root(block.effects, columns) = factor.centred_root(block.effects, columns) = root;
    // A block with the intercept is exact at the centre, and any other is exact at x = 0.
    const bool has_intercept = block.effects[0] == 0;
    for (Index k = has_intercept; k < block.size(); ++k) {
      const double centre = design.centre[term.varying[block.effects[k] - 1]];
      if (has_intercept) {
        factor.root(0, columns) -= centre * root.row(k);
      } else {
        factor.centred_root(0, columns) += centre * root.row(k);
      }
    }
  }
  return factor;
}

// Returns the criterion in the data's units, with the constants that the search leaves out.
double criterion_of(const WhitenedDesign& design, const Learned& learned, const Scaling& scaling) {
  double value = learned.value + 2 * learned.dof * std::log(design.y_scale()) +
                 2 * scaling.log_scales - (design.restricted ? 2 * design.log_det : 0);
  if (design.penalties.root.rows() == 0) return value;
  Matrix products = row_gram(design.penalties.root);
  return cholesky(products) ? value - 2 * products.diagonal().array().log().sum() : value;
}

// The shift of glm/working.hpp, in the reduced rows.
struct Shift {
  Vector rows, place_sums;
};

// Takes the last feature out of the reduced rows, and returns it with its centre added back.
Shift take_shift(Reduced& reduced) {
  const Index at = reduced.rows.cols() - 2;
  const double centre = reduced.centre[at - 1];
  Shift shift{reduced.rows.col(at) + centre * reduced.rows.col(0), {}};
  for (Matrix* const matrix : {&reduced.rows, &reduced.pooled}) {
    matrix->col(at) = matrix->col(at + 1);
    matrix->conservativeResize(Eigen::NoChange, at + 1);
  }
  for (Vector* const vector : {&reduced.centre, &reduced.norms}) {
    (*vector)[at - 1] = (*vector)[at];
    vector->conservativeResize(at);
  }
  if (!reduced.crossing) return shift;
  Matrix& sums = reduced.place_sums;
  shift.place_sums = sums.row(at) + centre * sums.row(0);
  sums.row(at) = sums.row(at + 1);
  sums.conservativeResize(at + 1, Eigen::NoChange);
  return shift;
}

// Returns the design with the shift for y, and no fixed effects.
WhitenedDesign design_of_shift(WhitenedDesign design, const Shift& shift) {
  const Index p = std::exchange(design.fixed, 0);
  const double unit = design.map(design.map.rows() - 1, p);
  design.rows = design.rows.rightCols(design.rows.cols() - p).eval();
  design.rows.col(0) = unit * shift.rows;
  design.place_sums = unit * shift.place_sums.transpose();
  design.pooled =
      Matrix::Constant(1, 1, 1e-3 * design.rows.col(0).norm() + kEpsilon);  // any will do
  for (WhitenedDesign::Term& term : design.terms) term.first -= p;
  return design;
}

void add_least_precision(Reduced& reduced, const Priors& priors) {
  const Index d = reduced.centre.size() - 1, before = reduced.pooled.rows();
  if (priors.least_precision.size() != d || !priors.noise) return;
  reduced.pooled.conservativeResizeLike(Matrix::Zero(before + d, d + 2));
  reduced.pooled.block(before, 1, d, d).diagonal() =
      (*priors.noise * priors.least_precision).cwiseSqrt();
}

}  // namespace

Fit Fit::of(Reduced reduced, std::vector<Factor> factors, const Options& options,
            const Priors& priors, Index most_steps) {
  check_factors(reduced, factors);
  Fit fit;
  const bool precise = reduced.precise;
  const Scaling scaling = reduced.scaling;
  const Shift shift = options.has_shift ? take_shift(reduced) : Shift();
  add_least_precision(reduced, priors);
  const WhitenedDesign design(std::move(reduced), std::move(factors), options, priors);
  std::optional<WhitenedDesign> of_shift;
  if (options.has_shift) of_shift = design_of_shift(design, shift);
  Learned learned = learn(design, most_steps, options.roots, of_shift ? &*of_shift : nullptr);
  const evidence::Minimum& minimum = learned.minimum;
  Estimates& found = learned.estimates;
  if (!std::isfinite(learned.value)) {
    refuse("the groups differ by so much more than the noise that float64 cannot tell their ",
           "effects apart. Absorb the factors with LeastSquares instead");
  }

  const Index d = design.centre.size() - 1, p = design.fixed;
  const double scale = design.y_scale();
  fit.has_intercept = options.fit_intercept;
  fit.weight = design.count;
  fit.is_scaled = bool(scaling);
  fit.spent = double(p) - learned.held;
  fit.dof = priors.noise ? kInfinity : std::max(design.count - fit.spent, kNoDof);
  for (Index i = 0; i < found.mean.size() - p; ++i) fit.spent += 1 - *found.covariance.find(i, i);
  fit.variance_errors = std::move(learned.errors);
  fit.noise = learned.noise;
  if (design.terms[0].least_scale > 0 && !priors.noise) {
    // A categorical's variance may be held above the one of greatest evidence, which would take the
    // noise too low. So it is learned from the residuals, as it is in a dense fit.
    const double penalties = found.mean.head(found.mean.size() - p).squaredNorm() +
                             minimum.evaluation.residual - minimum.evaluation.misfit;
    fit.dof = std::max(design.count - fit.spent, kNoDof);
    fit.noise =
        square(scale) * std::max(found.residual - penalties, kEpsilon * found.residual) / fit.dof;
  }
  fit.criterion = criterion_of(design, learned, scaling);
  if (design.penalties.rows() > 0) {
    fit.penalties = design.penalties.prior(learned.strengths).diagonal;
    fit.prior_mean = design.penalties.mean;
    fit.constant = constant_features(design, priors);
  }
  fit.centre = design.centre.head(d);
  fit.spread = design.spread.head(d);
  fit.y_centre = design.centre[d];
  fit.y_spread = design.spread[d];
  fit.fixed_map = design.map.topLeftCorner(d + 1, p);
  // The residual, as multiples of [1, X, y].
  const Vector residual = design.map.col(p) - design.map.leftCols(p) * found.mean.tail(p);
  fit.level = design.centre[d] - scale * residual[0];
  fit.coef = -scale * residual.segment(1, d);
  for (const Index j : design.redundancy.dropped) fit.coef[j] = 0;
  fit.redundancy = design.redundancy;
  for (Index t = 0; t < length(design.terms); ++t)
    fit.factors.push_back(fitted_factor(design, t, minimum.shapes, found.firsts[t]));
  fit.effects = scale * found.mean.head(found.mean.size() - p);
  if (learned.skews.size() > 0) fit.effects += fit.skews = scale * learned.skews;
  if (options.is_working) {  // the family puts its own likelihood in place of the working rows'
    const double of_penalties = minimum.evaluation.residual - minimum.evaluation.misfit;
    fit.criterion +=
        (fit.effects.squaredNorm() + square(scale) * (of_penalties - found.residual)) / fit.noise -
        design.count * (kLogTwoPi + std::log(fit.noise));
  }
  fit.covariance = std::move(found.covariance);
  fit.multipliers = std::move(found.multipliers);
  fit.crossing = design.crossing;
  fit.ridges = std::move(found.ridges);

  // Rounding in a scatter adds to a sum of squares. Rounding in a root adds to a norm.
  if (!priors.noise) fit.accuracy.noise = design.rounding_of(residual) / found.residual;
  for (Index j = 0; j < p; ++j) {
    const Index at = fit.covariance.corner.cols() - p + j;
    fit.accuracy.coef += design.rounding_of(design.map.col(j)) * fit.covariance.corner(at, at);
  }
  if (precise) fit.accuracy.coef = std::sqrt(fit.accuracy.coef);
  fit.remaining = minimum.remaining;
  fit.rounding = learned.rounding;
  fit.evaluations = minimum.evaluations;
  if (minimum.undetermined >= 0) fit.undetermined = design.blocks[minimum.undetermined].term;
  if (!std::isfinite(fit.noise + fit.level + fit.centre.dot(fit.coef)) || !fit.coef.allFinite() ||
      !(fit.noise > 0)) {
    refuse("the fit overflows float64. Rescale the data");
  }
  return fit;
}

Fit Fit::of_family(bool learns_noise, bool had_scales, double evidence_change) const {
  Fit fit = *this;
  fit.is_scaled = had_scales;
  if (variance_errors.changes.rows() == 0) refuse("this is not the fit of a family's rows");
  if (learns_noise) {
    // The noise adds one more error, which leaves Ψ = σ²Γ where it is.
    fit.dof = std::max(weight - spent, 1.0);
    Matrix& changes = fit.variance_errors.changes;
    Vector change = Vector::Zero(changes.rows());
    change[0] = std::sqrt(2 / fit.dof);
    Index first = 1;
    for (const FittedFactor& factor : factors) {
      const Index q = factor.size();
      Eigen::Map<Matrix>(&change[first], q, q).diagonal().setConstant(-change[0]);
      first += q * q;
    }
    changes.conservativeResize(changes.rows(), changes.cols() + 1);
    changes.rightCols(1) = change;
    fit.rates_ = {};
  }
  fit.criterion -= 2 * evidence_change;
  return fit;
}

Fit Fit::with_moved_effects(const Vector& moves) const {
  if (factors.size() != 1 || moves.size() != effects.size()) refuse("each group needs one move");
  Fit fit = *this;
  if (factors[0].root(0, 0) == 0) return fit;
  fit.effects += moves / factors[0].root(0, 0);
  fit.criterion += (fit.effects.squaredNorm() - effects.squaredNorm()) / noise;
  return fit;
}

Matrix Fit::links(Index first, Index count) const {
  Matrix found(covariance.border, count);
  for (Index i = 0, stride = 1; i < count; ++i) {
    const double* const border = covariance.border_of(first + i, stride);
    for (Index j = 0; j < covariance.border; ++j) found(j, i) = border[j * stride];
  }
  return found;
}

Matrix Fit::group_effects(Index f) const {
  const FittedFactor& factor = factors.at(f);
  return product(factor.root,
                 Eigen::Map<const Matrix>(&effects[factor.first], factor.size(), factor.groups));
}

void Fit::validate() const {
  const Index d = features(), p = fixed_map.cols();
  const auto& [kept, dropped, dependence, slack] = redundancy;
  covariance.validate();
  require_intact(
      centre.size() == d && spread.size() == d && fixed_map.rows() == d + 1 &&
          (counted_dofs.size() == 0 || counted_dofs.size() == d + 1) && covariance.border == p &&
          covariance.size() == effects.size() + p &&
          multipliers.size() == (factors.size() > 1 && !crossing ? covariance.values.size() : 0),
      "the shape of the fit");
  require_intact(centre.allFinite() && coef.allFinite() && fixed_map.allFinite() &&
                     effects.allFinite() && multipliers.allFinite() && noise > 0 && weight > 0 &&
                     dof > 0 && std::isfinite(weight + noise + criterion + level),
                 "a value in the fit");
  require_intact((penalties.size() == 0 || penalties.size() == d) && penalties.allFinite() &&
                     (penalties.array() >= 0).all() && prior_mean.size() == penalties.size() &&
                     prior_mean.allFinite(),
                 "the penalties");
  if (crossing) {
    crossing->validate();
    bool fits = length(factors) == crossing->table.factors() && ridges.size() == length(factors) &&
                ridges.allFinite() && (ridges.array() > 0).all();
    Index first = 0;
    for (Index f = 0; fits && f < length(factors); first += crossing->table.sizes[f++]) {
      const FittedFactor& factor = factors[crossing->order[f]];
      fits =
          factor.first == first && factor.groups == crossing->table.sizes[f] && factor.size() == 1;
    }
    require_intact(fits && first == effects.size(), "the table of the factors");
  }
  for (const Index j : constant) require_intact(j >= 0 && j < d, "the constant features");
  Indices all = kept;
  all.insert(all.end(), dropped.begin(), dropped.end());
  std::sort(all.begin(), all.end());
  for (Index j = 0; j < length(all); ++j) require_intact(all[j] == j, "the redundant features");
  require_intact(length(all) == d && length(kept) + has_intercept == p &&
                     dependence.rows() == length(kept) && dependence.cols() == length(dropped) &&
                     slack.size() == length(dropped) && dependence.allFinite(),
                 "the redundant features");
  require_intact(undetermined < length(factors) && (counted_dofs.array() > 0).all(),
                 "a value in the fit");
  const auto& [changes, stated] = variance_errors;
  Index entries = 1;
  for (const FittedFactor& factor : factors) entries += factor.size() * factor.size();
  require_intact((changes.cols() == 0 || changes.rows() == entries) && changes.allFinite() &&
                     (stated.size() == 0 || (stated.rows() == p && stated.cols() == p)) &&
                     stated.allFinite(),
                 "the errors of the variances");
  for (const FittedFactor& factor : factors) {
    const Index q = factor.size();
    for (const Index j : factor.varying) require_intact(j >= 0 && j < d, "a varying feature");
    for (const Matrix* root : {&factor.root, &factor.centred_root})
      require_intact(root->rows() == q && root->cols() == q && root->allFinite(), "a factor");
    require_intact(factor.groups > 1 && factor.first >= 0 && factor.first <= effects.size() &&
                       factor.groups <= (effects.size() - factor.first) / q,
                   "a factor");
    for (Index i = 0; i < factor.groups * q; ++i) {
      for (Index j = i + 1; j % q != 0; ++j)
        require_intact(covariance.find(factor.first + i, factor.first + j), "a factor");
    }
  }
}

}  // namespace bayeslin::hierarchical
