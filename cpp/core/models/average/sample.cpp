// Samples subsets by Markov chains, for when there are too many to enumerate.
//
// A sweep redraws each term given the others, and an inclusion is the mean of those conditional
// probabilities, which varies far less than a count would. Of two near copies, one is rarely let go
// before the other is in. So each term is also offered an exchange with another, most often with
// one of those most like it. The spread of independent chains measures the error.
#include <map>
#include <random>

#include "core/base/memory.hpp"
#include "core/base/parallel.hpp"
#include "core/linalg/products.hpp"
#include "core/models/average/subsets.hpp"

namespace bayeslin {
namespace {

constexpr Index kChains = 8, kAlikeTerms = 3, kChangesAtOnce = 30;
// A column is redundant if the others leave less than this share of its sum of squares.
constexpr double kRedundantShare = 1e-10;

// Returns, for each term, the others that have the largest correlations with it.
std::vector<Indices> alike_terms(const SubsetSpace& space, const UnitColumns& columns) {
  const Index terms = space.terms();
  std::vector<Indices> alike(terms);
  parallel_for(terms, square(double(columns.size())) * double(columns.rows.rows() + 4),
               [&](Index t) {
                 Vector largest = Vector::Zero(columns.size()), likeness = Vector::Zero(terms);
                 for (Index j = space.starts[t]; j < space.starts[t + 1]; ++j)
                   largest = largest.cwiseMax(columns.products_with(j).cwiseAbs());
                 for (Index other = 0; other < terms; ++other) {
                   // The correlations are rounded, so that ties do not depend on the features'
                   // units.
                   for (Index j = space.starts[other]; j < space.starts[other + 1]; ++j)
                     likeness[other] = std::max(likeness[other], double(float(largest[j])));
                 }
                 for (Index taken = t; length(alike[t]) < std::min(kAlikeTerms, terms - 1);) {
                   likeness[taken] = -1;
                   taken = std::max_element(likeness.begin(), likeness.end()) - likeness.begin();
                   alike[t].push_back(taken);
                 }
               });
  return alike;
}

class SubsetChain {
 public:
  SubsetChain(const SubsetSpace& space, const UnitColumns& columns, Index target,
              const std::vector<Indices>& alike, std::uint64_t seed, bool starts_full)
      : space_(space),
        alike_(alike),
        sweep_(columns, target),
        random_(seed),
        subset_(size_t(space.terms()), 0),
        sums_(space.terms(), columns.size()) {
    current_ = log_weight_after(-1, -1);
    for (Index term = 0; starts_full && term < space.terms(); ++term) move(-1, term);
  }

  void run(Index sweeps, bool records) {
    if (records && recorded_ == 0) origin_ = coefficients();
    for (Index done = 0; done < sweeps; ++done) {
      for (Index term = 0; term < space_.terms(); ++term) {
        const double probability = redraw(term);
        if (records) sums_.inclusion[term] += probability;
        if (space_.terms() > 1) exchange(term);
      }
      poll_interrupt();
      if (records) record();
    }
  }

  Vector inclusion() const { return sums_.inclusion / double(recorded_); }

  // Ends the chain, and returns the mixture of the subsets that it visited.
  SubsetMixture mixture() {
    const double count = double(recorded_);
    SubsetMixture result = std::move(sums_);
    result.log_weight = 0;
    result.noise /= count;
    result.inclusion /= count;
    result.mean /= count;
    for (Index j = 0; j < result.mean.size(); ++j) {
      for (Index i = 0, at = packed(j); i <= j; ++i, ++at) {
        result.covariance[at] =
            result.covariance[at] / count - space_.to_scale() * result.mean[i] * result.mean[j];
      }
    }
    result.mean += origin_;
    return result;
  }

  struct Visits {
    double log_weight = 0, count = 0;
  };
  std::map<Subset, Visits> visited;
  double flops = 0;

 private:
  // The standard fixes the engine's bits, but not those of its distributions.
  double uniform() { return double(random_() >> 11) * 0x1p-53; }

  // Returns the probability that the term is in, given the others.
  double redraw(Index term) {
    const bool is_in = subset_[term];
    const Index leaving = is_in ? term : -1, entering = is_in ? -1 : term;
    const double to_flip = 1 / (1 + std::exp(current_ - log_weight_after(leaving, entering)));
    if (uniform() < to_flip) move(leaving, entering);
    return is_in ? 1 - to_flip : to_flip;
  }

  // The partner does not depend on the subset, so the proposal is its own reverse.
  void exchange(Index term) {
    const Index pick = Index(uniform() * (kAlikeTerms + 1));
    const Index other = pick < length(alike_[term]) ? alike_[term][pick]
                                                    : Index(uniform() * double(space_.terms()));
    if (subset_[term] == subset_[other]) return;
    const Index leaving = subset_[term] ? term : other, entering = term + other - leaving;
    if (uniform() < std::exp(log_weight_after(leaving, entering) - current_))
      move(leaving, entering);
  }

  // Lists the columns that a move would take out, and then those that it would try to bring in, and
  // returns the number of the former. A redundant column may cease to be so when others go.
  Index list_columns(Index leaving, Index entering) {
    listed_.clear();
    const Index first = leaving < 0 ? 0 : space_.starts[leaving];
    const Index end = leaving < 0 ? 0 : space_.starts[leaving + 1];
    for (Index j = first; j < end; ++j) {
      if (sweep_.has(j)) listed_.push_back(j);
    }
    const Index going = length(listed_);
    for (const Index j : redundant_) {
      if (leaving >= 0 && (j < first || j >= end)) listed_.push_back(j);
    }
    if (entering < 0) return going;
    for (Index j = space_.starts[entering]; j < space_.starts[entering + 1]; ++j)
      listed_.push_back(j);
    return going;
  }

  // Returns whether a column adds to the rank of a subset, given the share of it that the subset
  // leaves unexplained.
  bool adds_rank(double share, Index rank) const {
    return share > kRedundantShare && rank < space_.full_rank;
  }

  // Finds the log weight after a move by Gaussian elimination, on the few rows and columns of the
  // swept matrix that the move involves.
  double log_weight_after(Index leaving, Index entering) {
    constexpr double kFlopsOfTrial = 400;
    const Index going = list_columns(leaving, entering), size = length(listed_);
    Index rank = length(sweep_.members()) - going;
    listed_.push_back(sweep_.size());
    small_.resize(size_t(square(double(size + 1))));
    const auto at = [&](Index i, Index j) -> double& { return small_[i * (size + 1) + j]; };
    for (Index i = 0; i <= size; ++i) {
      for (Index j = i; j <= size; ++j) at(i, j) = sweep_.entry(listed_[i], listed_[j]);
    }
    for (Index k = 0; k < size; ++k) {
      if (k >= going && !adds_rank(at(k, k), rank)) continue;
      rank += k >= going;
      for (Index i = k + 1; i <= size; ++i) {
        const double share = at(k, i) / at(k, k);
        for (Index j = i; j <= size; ++j) at(i, j) -= share * at(k, j);
      }
    }
    flops += kFlopsOfTrial + 4 * double(size * (size - 1)) * double(size + rank);
    const Index terms_in = terms_in_ + (entering >= 0) - (leaving >= 0);
    const auto has = [&](Index term) {
      return term == entering || (subset_[term] && term != leaving);
    };
    return space_.log_weight(terms_in, rank, std::max(at(size, size), 0.0)) +
           space_.log_heredity(has);
  }

  void bring_in(Index j) {
    if (!adds_rank(sweep_.diagonal(j), length(sweep_.members()))) return redundant_.push_back(j);
    poll_interrupt();
    sweep_.set_penalty(j, 0);
  }

  void move(Index leaving, Index entering) {
    poll_interrupt();
    const Index going = list_columns(leaving, entering);
    if (leaving >= 0) redundant_.clear();
    for (Index k = 0; k < going; ++k) sweep_.set_penalty(listed_[k], kInfinity);
    for (Index k = going; k < length(listed_); ++k) bring_in(listed_[k]);
    flops += 2 * volume(length(listed_), sweep_.size(), length(sweep_.members()) + 4);
    if (leaving >= 0) subset_[leaving] = 0;
    if (entering >= 0) subset_[entering] = 1;
    terms_in_ += (entering >= 0) - (leaving >= 0);
    // Each change can magnify the rounding of those before it, however well conditioned it is.
    changes_ += length(listed_);
    if (sweep_.has_drifted() || changes_ > kChangesAtOnce + 2 * length(sweep_.members())) {
      changes_ = 0;
      // Which columns are redundant is judged afresh too.
      listed_ = sweep_.members();
      listed_.insert(listed_.end(), redundant_.begin(), redundant_.end());
      redundant_.clear();
      sweep_.restart(Vector::Constant(sweep_.size(), kInfinity));
      for (const Index j : listed_) bring_in(j);
      sweep_.mark_fresh();
    }
    current_ = log_weight_after(-1, -1);
  }

  Vector coefficients() const {
    Vector w = Vector::Zero(sweep_.size());
    for (const Index j : sweep_.members()) w[j] = space_.shrinkage() * sweep_.with_target(j);
    return w;
  }

  // The sums are taken about the first subset's coefficients, so they neither cancel nor become
  // dense.
  void record() {
    constexpr Index kMostRemembered = 1 << 23;  // bytes of subsets
    const double noise = space_.spread(std::max(sweep_.objective(), 0.0)) / space_.free;
    const Vector apart = coefficients() - origin_;
    listed_.clear();
    for (Index j = 0; j < apart.size(); ++j) {
      if (!sweep_.has(j) && apart[j] == 0) continue;
      listed_.push_back(j);
      for (const Index i : listed_) {
        const double within = sweep_.has(i) && sweep_.has(j) ? -sweep_.entry(i, j) : 0;
        sums_.covariance[packed(j) + i] +=
            space_.shrinkage() * noise * within + space_.to_scale() * apart[i] * apart[j];
      }
    }
    flops += 10 * square(double(length(listed_)));
    sums_.mean += apart;
    sums_.noise += noise;
    if (recorded_++ * (space_.terms() + 100) > kMostRemembered) return;
    Visits& visits = visited[subset_];
    visits = {current_, visits.count + 1};
  }

  const SubsetSpace& space_;
  const std::vector<Indices>& alike_;
  Sweep sweep_;
  std::mt19937_64 random_;
  Subset subset_;
  // `redundant_` holds the columns of the subset that are not swept.
  Indices redundant_, listed_;
  std::vector<double> small_;
  Index terms_in_ = 0, recorded_ = 0, changes_ = 0;
  double current_ = 0;  // the subset's log weight
  SubsetMixture sums_;
  Vector origin_;
};

// The weights are known only up to a constant factor. Half the chains pick a set of subsets, and
// the time that the other half spend in that set estimates its total probability (George and
// McCulloch, "Approaches for Bayesian variable selection", 1997).
std::vector<std::pair<double, Subset>> best_visited(std::vector<SubsetChain>& chains) {
  std::map<Subset, double> all;
  double largest = -kInfinity, hits = 0, visits = 0;
  const auto gather = [&](Index first, Index end) {
    for (Index i = first; i < end; ++i) {
      for (const auto& [subset, tally] : chains[i].visited) {
        all.emplace(subset, tally.log_weight);
        largest = std::max(largest, tally.log_weight);
      }
    }
    double total = 0;
    for (const auto& [subset, log_weight] : all) total += std::exp(log_weight - largest);
    return largest + std::log(total);
  };
  const double log_named = gather(0, kChains / 2);
  for (Index i = kChains / 2; i < kChains; ++i) {
    for (const auto& [subset, tally] : chains[i].visited) {
      visits += tally.count;
      if (all.count(subset)) hits += tally.count;
    }
  }
  const double log_total =
      std::max(log_named - std::log(hits / visits), gather(kChains / 2, kChains));
  std::vector<std::pair<double, Subset>> best;
  for (const auto& [subset, log_weight] : all) best.emplace_back(log_weight, subset);
  std::sort(best.begin(), best.end(), std::greater<>());
  best.resize(size_t(std::min(length(best), SubsetAverage::kMostListed)));
  for (auto& entry : best) entry.first -= log_total;
  return best;
}

}  // namespace

SubsetAverage sample_subsets(const SubsetSpace& space, const UnitColumns& columns, Index target,
                             Index sweeps, std::uint64_t seed) {
  constexpr Index kFirstSweeps = 200, kWarmUpSweeps = 100;
  constexpr double kWantedError = 0.003, kBudget = 2e10;  // flops: some seconds
  const Index d = columns.size();
  require_memory(double(d), double(d), kChains, "Use fewer features, or Lasso");
  const std::vector<Indices> alike = alike_terms(space, columns);
  std::mt19937_64 seeds(seed);
  std::vector<SubsetChain> chains;
  for (Index i = 0; i < kChains; ++i)
    chains.emplace_back(space, columns, target, alike, seeds(), i % 2 && space.allows(2 * d));

  SubsetAverage result{SubsetMixture(space.terms(), d), {}};
  for (Index done = 0, more = sweeps > 0 ? sweeps : kFirstSweeps;; more = ceil_divide(done, 2)) {
    parallel_for(kChains, 1e4 * double(more) * double(d), [&](Index i) {
      if (done == 0) chains[i].run(std::max(kWarmUpSweeps, sweeps / 10), false);
      chains[i].run(more, true);
    });
    done += more;
    Vector mean = Vector::Zero(space.terms()), squares = mean;
    double flops = 0;
    for (const SubsetChain& chain : chains) {
      mean += chain.inclusion() / kChains;
      flops += chain.flops;
    }
    for (const SubsetChain& chain : chains) squares += (chain.inclusion() - mean).cwiseAbs2();
    result.sampling_error = std::sqrt(squares.maxCoeff() / (kChains * (kChains - 1)));
    if (sweeps > 0 || result.sampling_error < kWantedError || flops > kBudget) break;
  }
  result.best = best_visited(chains);
  for (SubsetChain& chain : chains) {
    SubsetMixture chain_mixture = chain.mixture();
    result.mixture.absorb(chain_mixture, space.to_scale());
  }
  return result;
}

}  // namespace bayeslin
