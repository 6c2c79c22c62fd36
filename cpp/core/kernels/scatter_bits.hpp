// Bits that look random, and are the same on every machine and for any order of the calls.
#pragma once

#include <cstdint>

namespace bayeslin {

// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
inline std::uint64_t scattered_bits(std::uint64_t key) {
  key = (key + 1) * 0x9e3779b97f4a7c15;
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
  key = (key ^ key >> 27) * 0x94d049bb133111eb;
  return key ^ key >> 31;
}

inline double sign_of_bit(std::uint64_t bits, int place) {
  return double(bits >> place & 1) * 2 - 1;
}

}  // namespace bayeslin
