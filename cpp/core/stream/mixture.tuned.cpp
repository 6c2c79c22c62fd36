// Weighing the candidates, once for each row.
#include "core/stream/mixture.hpp"

#include "core/kernels/simd.hpp"

namespace bayeslin {

Mixture::Shares Mixture::shares() const {
  constexpr int kSquarings = 6;      // so k is 64
  constexpr double kHopeless = 0.8;  // its share would be under a millionth
  const double* const scores = scores_.data();
  const double least = *std::min_element(scores, scores + kCandidates) + kTiny;
  Shares shares;
  double total = 0;
  BAYESLIN_UNROLLED_FOR (size_t k = 0; k < kCandidates; ++k) {
    const double ratio = least / (scores[k] + kTiny);
    shares[k] = ratio > kHopeless ? ratio : 0;
  }
  for (int i = 0; i < kSquarings; ++i) {
    for (double& share : shares) share *= share;
  }
  for (const double share : shares) total += share;
  for (double& share : shares) share *= 1 / total;
  return shares;
}

// The variances are averaged, and so are the inverses of the degrees of freedom.
Forecast Mixture::blend(const Shares& shares, const Forecasts& each) {
  double mean = 0, noise = 0, spread = 0, inverse_dof = 0;
  BAYESLIN_UNROLLED_FOR (size_t k = 0; k < kCandidates; ++k) {
    if (shares[k] == 0) continue;
    mean += shares[k] * each[k].mean;
    noise += shares[k] * each[k].noise;
    spread += shares[k] * each[k].noise * each[k].leverage;
    inverse_dof += shares[k] / std::max(each[k].dof, 0.0);
  }
  return {mean, spread / noise, noise, 1 / inverse_dof};
}

Forecast Mixture::judge(const CheckedRows& rows, const Forecast* forecasts, const double* estimates,
                        const Trace* trace) {
  constexpr double kFade = 0.995;
  const Index n = rows.count, width = features() + 1;
  Forecast blended{};
  for (Index i = 0; i < n; ++i) {
    const Row row = rows[i];
    Forecasts each;
    double leverage = kInfinity;
    BAYESLIN_UNROLLED_FOR (int k = 0; k < kCandidates; ++k) {
      each[size_t(k)] = forecasts[k * n + i];
      leverage = std::min(leverage, each[size_t(k)].leverage);
    }
    blended = blend(shares(), each);
    // A row that none of them could forecast well counts for less.
    if (row.weight > 0 && leverage < kInfinity) {
      const double weight = row.weight / (row.spread + leverage);
      BAYESLIN_UNROLLED_FOR (int k = 0; k < kCandidates; ++k) {
        const double added = weight * square(row.y - each[size_t(k)].mean);
        scores_[k] = std::min(kHuge, kFade * scores_[k] + added);
      }
    }
    if (!trace) continue;
    trace->record(i, blended, row.spread);
    if (trace->estimates) {
      blend_estimates(estimates + i * width, n * width, trace->estimates + i * width,
                      trace->deviations + i * width);
    }
  }
  return blended;
}

}  // namespace bayeslin
