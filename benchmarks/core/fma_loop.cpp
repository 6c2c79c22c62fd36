// Multiply-adds on registers alone, in the widest vectors of the machine that compiles this.
// There are as many independent chains as the registers hold, to hide each one's latency.
#if defined(__AVX512F__)
constexpr int kLanes = 8, kChains = 24;
#elif defined(__AVX__)
constexpr int kLanes = 4, kChains = 12;
#elif defined(__aarch64__)
constexpr int kLanes = 2, kChains = 24;
#else
constexpr int kLanes = 2, kChains = 12;
#endif

using Vector = double __attribute__((vector_size(8 * kLanes)));

extern "C" int lanes() { return kLanes; }

// With a factor and a term of 1, this returns how many multiply-adds it did.
extern "C" double multiply_adds(long steps, double factor, double term) {
  Vector chains[kChains];
  for (int c = 0; c < kChains; ++c) chains[c] = Vector{} + double(c);  // distinct, so none merge
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int c = 0; c < kChains; ++c) chains[c] = chains[c] * factor + term;
  }
  double total = 0;
  for (int c = 0; c < kChains; ++c) {
    for (int lane = 0; lane < kLanes; ++lane) total += chains[c][lane] - c;
  }
  return total;
}
