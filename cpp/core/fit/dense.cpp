#include "core/fit/dense.hpp"

#include "core/evidence/one_penalty.hpp"
#include "core/evidence/relevance.hpp"
#include "core/fit/largest_categorical.hpp"
#include "core/kernels/householder.hpp"
#include "core/terms/shrinkage.hpp"

namespace bayeslin {
namespace {

using evidence::LearnedPrior;
using Plain = Priors::Plain;

class DenseFitter {
 public:
  // The fits of the priors' means must have been subtracted from the system.
  explicit DenseFitter(System system) : solver_(std::move(system)) {}

  Posterior fit(Index t, const Priors& priors) {
    std::optional<Relevance> relevance;
    const bool learns_each = priors.plain == Plain::by_feature && system().features() > 0;
    LearnedPrior learned = learns_each ? learn_each(t, priors, relevance) : learn(t, priors);
    learned.prior.mean = priors.stated.mean;

    std::optional<Solver> with_row;
    if (has_intercept_row(priors)) with_row.emplace(with_prior_row(t, priors, learned.prior.noise));
    Solver& solver = with_row ? *with_row : solver_;
    Solution solution = solver.solve(learned.prior, t, 1);
    if (relevance) relevance->apply_to(solution);
    if (priors.plain == Plain::shared && is_unresolved(priors))
      solution.error = std::max(solution.error, 2 * Accuracy::kWorthSecondPass);
    Posterior posterior =
        Posterior::from_solution(solver.system(), t, solution, 0, std::move(learned.prior));
    if (relevance) posterior.relevant = relevance->mask;
    if (with_row) count_prior_row(priors, posterior);
    if (!priors.noise) {
      const double effective = learned.effective
                                   ? *learned.effective
                                   : solution.precision->effective_coefficients(posterior.prior);
      learned.fixes_noise
          ? posterior.learn_noise_with(system().free_weight() - effective + held_share(posterior))
          : posterior.estimate_noise(system(), t, effective);
      if (posterior.dof > 0) posterior.accuracy.noise = solution.noise_error[0];
    }
    posterior.log_evidence = log_evidence(solver.system(), priors, posterior.prior, solution);
    // The prior's row has a precision, where the data's rows have frequencies.
    if (with_row) posterior.log_evidence += 0.5 * std::log(posterior.prior_weight());
    for (const Index j : system().constant_features(priors.unscaled)) {
      const auto is_among = [&](const Indices& all) {
        return std::count(all.begin(), all.end(), j);
      };
      if ((priors.plain != Plain::stated && !is_among(priors.flat)) || is_among(priors.constant))
        posterior.constant.push_back(j);
    }
    return posterior;
  }

 private:
  const System& system() const { return solver_.system(); }

  // On exact rows, the least penalty that a solve can bear is still far above the residuals. The
  // evidence would count that as a prior which the rows contradict, so it takes its best noise.
  static double log_evidence(const System& system, const Priors& priors, const Prior& prior,
                             const Solution& solution) {
    const double best = (solution.rss[0] + solution.penalty[0]) / system.free_weight();
    constexpr double kFarAbove = 4;
    if (priors.noise || priors.plain != Plain::shared || priors.intercept.size() > 0 ||
        !(best > kFarAbove * prior.noise && best < kInfinity))
      return evidence::log_evidence(system, prior, solution);
    Prior at_best = prior;
    at_best.noise = best;
    return evidence::log_evidence(system, at_best, solution);
  }

  // Whether a learned prior could hide a direction that only precise moments can see.
  bool is_unresolved(const Priors& priors) {
    if (!is_unresolved_)
      is_unresolved_ = !system().factored &&
                       evidence::weakest_direction(system(), priors) < evidence::kUnresolved;
    return *is_unresolved_;
  }

  bool has_intercept_row(const Priors& priors) const {
    return system().has_intercept && priors.intercept.size() > 0;
  }

  System with_prior_row(Index t, const Priors& priors, double noise) const {
    return system().with_intercept_row(t, priors.intercept[0], priors.stated.mean,
                                       noise / priors.intercept[1]);
  }

  // Takes the prior's row out of what the posterior says of the data's rows.
  void count_prior_row(const Priors& priors, Posterior& posterior) const {
    posterior.intercept_prior = priors.intercept;
    posterior.scaling = system().scaling;
    const double miss =
        posterior.prior_weight() * square(posterior.intercept - priors.intercept[0]);
    posterior.rss = std::max(posterior.rss - miss, kEpsilon * posterior.rss);
  }

  // How much of the intercept its prior decides, and not the data: Var(b) / v.
  static double held_share(const Posterior& posterior) {
    if (posterior.intercept_prior.size() == 0) return 0;
    const double deviation = posterior.parameter_deviations()[0];
    return std::min(square(deviation) / posterior.intercept_prior[1], 1.0);
  }

  LearnedPrior learn(Index t, const Priors& priors) {
    if (auto learned = learn_by_largest_categorical(system(), t, priors)) return *learned;
    const auto has_many = [](const LevelRange& levels) { return levels.count >= kManyLevels; };
    const bool is_one_penalty =
        std::none_of(priors.categoricals.begin(), priors.categoricals.end(), has_many) &&
        priors.plain == Plain::shared && system().features() > 0 && priors.learned.empty() &&
        priors.flat.empty() && !has_intercept_row(priors);
    if (!is_one_penalty) return evidence::learn_dense(solver_, t, priors);
    if (!one_penalty_) one_penalty_.emplace(solver_, system().standard_norms(priors.unscaled));
    return one_penalty_->learn(t, priors);
  }

  // ARD has a search of its own, which takes features in and out.
  LearnedPrior learn_each(Index t, const Priors& priors, std::optional<Relevance>& relevance) {
    if (!priors.learned.empty())
      refuse("prior_precision=\"ard\" takes no splines, which learn a prior of their own");
    if (!has_intercept_row(priors)) {
      relevance = learn_relevance(system(), t, priors.noise);
      return {relevance->prior, relevance->effective, priors.noise.has_value()};
    }
    const double noise = priors.noise ? *priors.noise : noise_beside_intercept_prior(t, priors);
    relevance = learn_relevance(with_prior_row(t, priors, noise), t, noise);
    return {relevance->prior, relevance->effective, true};
  }

  // That search takes the noise for RSS over the spare rows, which knows nothing of a stated prior.
  // At a peak of the evidence, σ² = RSS / (N - γ - γ₀), where γ₀ = 1 - Var(b) / v. It ends there
  // too if the prior's row counts in RSS, and it is told of N - γ₀ + (b - m)² / v rows.
  double noise_beside_intercept_prior(Index t, const Priors& priors) {
    constexpr int kMostRounds = 500;  // it takes about five
    constexpr double kAgreed = 1e-11;
    Priors flat = priors;
    flat.intercept = {};
    double noise = fit(t, flat).prior.noise, count = system().free_weight() + 1;
    for (int round = 0; round < kMostRounds; ++round) {
      System with_row = with_prior_row(t, priors, noise);
      with_row.uncounted += with_row.free_weight() - count;
      Posterior trial = DenseFitter(std::move(with_row)).fit(t, flat);
      trial.intercept_prior = priors.intercept;
      const double surprise = square(trial.intercept - priors.intercept[0]) / priors.intercept[1];
      const double next = system().free_weight() + held_share(trial) + surprise;
      const double move = std::abs(trial.prior.noise / noise - 1) + std::abs(next / count - 1);
      noise = trial.prior.noise;
      count = next;
      if (!(move > std::max(kAgreed, trial.accuracy.noise))) break;
    }
    return noise;
  }

  Solver solver_;
  std::optional<bool> is_unresolved_;
  std::optional<evidence::OnePenalty> one_penalty_;  // the targets share its reduction
};

// Adds a family's least precision to the system, as rows, and returns it as a penalty.
Vector add_least_precision(System& system, const Priors& priors) {
  const Index d = system.features();
  if (priors.least_precision.size() != d || !priors.noise || system.is_wide() || d == 0) return {};
  Vector penalty = (system.x_norms.array() > system.rounding().array())
                       .select(*priors.noise * priors.least_precision, 0);
  penalty(priors.flat).setZero();
  system.x_norms = (system.x_norms.cwiseAbs2() + penalty).cwiseSqrt();
  if (!system.factored) {
    system.x.diagonal() += penalty;
    return penalty;
  }
  const Index width = d + system.targets();
  Matrix rows(system.x.rows(), width), root = Matrix::Zero(width, width);
  rows << system.x, system.y;
  root.diagonal().head(d) = penalty.cwiseSqrt();
  absorb_rows(root, rows);
  system.x = root.leftCols(d);
  system.y = root.rightCols(system.targets());
  return penalty;
}

void move_to_prior(const Vector& penalty, Posterior& posterior) {
  const double noise = posterior.prior.noise;
  posterior.rss -= penalty.dot((posterior.coef - posterior.prior.mean).cwiseAbs2());
  posterior.prior = Prior::from_diagonal(posterior.prior.diagonal + penalty, posterior.prior.mean);
  posterior.prior.noise = noise;
}

}  // namespace

std::vector<Posterior> fit_dense(System system, const std::vector<Priors>& priors) {
  if (length(priors) != system.targets()) refuse("there must be one prior for each target");
  system.require_resolved_targets();
  for (Index t = 0; t < system.targets(); ++t) {
    if (priors[t].stated.size() != system.features())
      refuse("the prior does not match the features");
    system.subtract_fit(t, priors[t].stated.mean);
  }
  const double free = system.free_weight();
  const Vector least = add_least_precision(system, priors.at(0));
  DenseFitter fitter(std::move(system));
  std::vector<Posterior> posteriors;
  for (Index t = 0; t < length(priors); ++t)
    allow_for_selection(posteriors.emplace_back(fitter.fit(t, priors[t])), free);
  if (least.size() > 0) move_to_prior(least, posteriors[0]);
  return posteriors;
}

std::vector<Posterior> fit_within(const Absorbed& absorbed, const Moments& within,
                                  std::vector<Priors> priors) {
  for (Priors& of_target : priors) {
    if (of_target.intercept.size() > 0)
      refuse("intercept_prior cannot go with absorb: the levels' effects hold the intercept");
    for (const Index j : absorbed.absorbed_features(within)) of_target.flat.push_back(j);
  }
  std::vector<Posterior> posteriors = fit_dense(absorbed.system(within), priors);
  for (Posterior& posterior : posteriors) {
    posterior.has_intercept = false;
    posterior.mean = Centre::zero(absorbed.features);
    posterior.level = posterior.intercept = 0;
    posterior.constant.clear();
  }
  return posteriors;
}

}  // namespace bayeslin
