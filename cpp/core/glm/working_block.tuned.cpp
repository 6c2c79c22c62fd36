#include "core/glm/working_block.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin::glm {

using namespace simd;

namespace {

// A row with no weight adds nothing, even if its terms are infinite.
BAYESLIN_INLINE Pack if_counted(Pack amount, Pack value) {
  return where_less(zero(), amount, value, zero());
}

}  // namespace

void weigh_block(const OutcomeBlock& rows, const double* eta, const Terms& terms,
                 bool uses_expected, double* targets, double* weights, WorkingSums& sums) {
  constexpr double kFurthestTarget = 1e6, kLeastWeight = 1e-100, kMostWeight = 1e100;
  const Pack per_score = splat(1 / kFurthestTarget);
  const double* const given = uses_expected ? terms.expected : terms.weight;
  Pack loss = zero(), pearson = zero();
  for_packs(0, rows.count, [&](auto get, auto put) BAYESLIN_INLINE_LAMBDA {
    const Pack amount = get(rows.amount), score = get(terms.score);
    const Pack floor = max(multiply(abs(score), per_score), splat(kLeastWeight));
    const Pack weight = max(get(given), floor);
    put(targets,
        if_counted(amount, add(subtract(get(eta), get(rows.offset)), divide(score, weight))));
    put(weights, if_counted(amount, multiply(amount, min(weight, splat(kMostWeight)))));
    loss = fma(amount, if_counted(amount, get(terms.loss)), loss);
    const Pack residual = divide(score, max(get(terms.expected), splat(kLeastWeight)));
    pearson = fma(amount, if_counted(amount, multiply(score, residual)), pearson);
  });
  sums.values[WorkingSums::kLoss] += sum(loss);
  sums.values[WorkingSums::kPearson] += sum(pearson);
}

void add_step_sums(const OutcomeBlock& rows, const double* eta, const double* before,
                   const Terms& terms, const Terms& earlier, WorkingSums& sums) {
  Pack surprise = zero(), step = zero(), furthest = zero();
  for_packs(0, rows.count, [&](auto get, auto) BAYESLIN_INLINE_LAMBDA {
    const Pack amount = get(rows.amount),
               move = if_counted(amount, subtract(get(eta), get(before)));
    const Pack curved = multiply(multiply(move, move), get(earlier.weight));
    const Pack foreseen = fms(add(move, move), get(earlier.score), curved);
    const Pack rise = subtract(get(terms.loss), get(earlier.loss));
    surprise = fma(amount, if_counted(amount, subtract(rise, foreseen)), surprise);
    step = fma(amount, if_counted(amount, curved), step);
    furthest = max(furthest, abs(move));
  });
  sums.values[WorkingSums::kSurprise] += sum(surprise);
  sums.values[WorkingSums::kStep] += sum(step);
  double& so_far = sums.values[WorkingSums::kLargestMove];
  so_far = std::max(so_far, largest(furthest));
}

}  // namespace bayeslin::glm
