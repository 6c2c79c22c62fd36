// The three forms that X takes for the lasso: its Gram matrix, dense rows, and sparse columns.
//
// Each has a `summary`, a System without its matrices, and offers the features of a working set in
// numbered slots, centred, weighted and of unit norm. X itself is never centred or copied.
//   start(target)           empties the slots
//   load(slots, features)   new slots come in order, and old ones may be refilled
//   fill_gram(slots, gram)  writes the columns of these slots
//   largest_gram()          the working set beyond which sweeping the rows beats a Gram matrix
//   gradient(w, out)        Xᵀ(y - Xw) over all features, for w over the slots; returns the RSS
#pragma once

#include <memory>

#include "core/data/rows.hpp"
#include "core/kernels/vectors.hpp"
#include "core/solve/system.hpp"

namespace bayeslin {

struct ScaledColumns {
  System summary;
  Vector inverse_norms;  // zero for a constant feature

  Index features() const { return inverse_norms.size(); }
  double inverse_target_norm(Index t) const {
    return summary.y_norms[t] > 0 ? 1 / summary.y_norms[t] : 0;
  }

 protected:
  void find_inverse_norms();
};

class GramColumns : public ScaledColumns {
 public:
  static constexpr bool kHasRows = false;
  explicit GramColumns(System system);

  void start(Index target);
  void load(const Indices& slots, const Indices& features);
  void fill_gram(const Indices& slots, MatrixSpan gram) const;
  double gradient(const Vector& w, Vector& out) const;

 private:
  Matrix gram_, cross_;
  Vector target_cross_;
  Indices features_;
};

// The common part of the dense and sparse forms, which have the rows of X.
struct ColumnsWithRows : ScaledColumns {
  static constexpr bool kHasRows = true;

  Index rows() const { return roots.size(); }

  Vector roots;    // of the weights
  Matrix targets;  // centred and weighted
  Vector target;   // the one in use, of unit norm

 protected:
  // The small Gram matrix stays near the cache. The largest takes over half a gigabyte with its
  // factor.
  static constexpr Index kSmallGram = 1024, kLargestGram = 6000;

  // Reads y and the weights, and returns the heaviest row.
  Index read_targets(const Data& data, bool fit_intercept);
};

class DenseColumns : public ColumnsWithRows {
 public:
  using Residual = Vector;
  DenseColumns(const Data& data, bool fit_intercept);
  explicit DenseColumns(System wide);

  Index largest_gram() const { return std::clamp(4 * rows(), kSmallGram, kLargestGram); }
  void start(Index target_index);
  void load(const Indices& slots, const Indices& features);
  void fill_gram(const Indices& slots, MatrixSpan gram) const;
  double gradient(const Vector& w, Vector& out) const;

  // Computes the gradients of several w, in little more than the time of one.
  Vector gradients(const MatrixView& ws, Matrix& out) const;

  Residual zero() const { return Vector::Zero(rows()); }
  Residual residual(const Vector& w) const { return residuals(w); }
  double dot(Index slot, const Residual& r) const {
    return bayeslin::dot(column(slot).data(), r.data(), rows());
  }
  void add(Index slot, double amount, Residual& r) const {
    add_multiple(amount, column(slot).data(), rows(), r.data());
  }
  double squared_norm(const Residual& r) const { return r.squaredNorm(); }

 private:
  static constexpr Index kShelf = 24;  // slots to a block

  Eigen::Map<const Vector> column(Index slot) const {
    return {shelves_[slot / kShelf].column(slot % kShelf), rows()};
  }
  Matrix residuals(const MatrixView& ws) const;

  std::shared_ptr<const Matrix> owned_;
  Rows x_;
  Centre mean_;  // of the columns of x_
  std::vector<Block> shelves_;
};

class SparseColumns : public ColumnsWithRows {
 public:
  // The residual is `values` less its part along the roots of the weights, which `along` measures.
  struct Residual {
    Vector values;
    double along = 0;
  };
  SparseColumns(const Data& data, bool fit_intercept);

  // With many rows and many features, the active set may grow too large to factor. Its columns are
  // then nearly orthogonal, and conjugate gradients soon win.
  Index largest_gram() const {
    if (features() <= kLargestGram / 2) return features();
    return rows() <= kLargestGram / 2 ? std::clamp(4 * rows(), kSmallGram, kLargestGram)
                                      : kSmallGram / 2;
  }
  void start(Index target_index);
  void load(const Indices& slots, const Indices& features);
  void fill_gram(const Indices& slots, MatrixSpan gram) const;
  double gradient(const Vector& w, Vector& out) const;

  Vector gradients(const MatrixView& ws, Matrix& out) const;

  Residual zero() const { return {Vector::Zero(rows())}; }
  Residual residual(const Vector& w) const;
  double dot(Index slot, const Residual& r) const;
  void add(Index slot, double amount, Residual& r) const;
  double squared_norm(const Residual& r) const { return centred(r).squaredNorm(); }

 private:
  struct Column {
    std::vector<std::int32_t> rows;
    std::vector<double> values;
    double along = 0;
  };
  Vector centred(const Residual& r) const {
    return r.values - (r.along / std::sqrt(summary.weight)) * roots;
  }
  template <int Count>
  void write_gradients(const MatrixView& residuals, MatrixSpan out) const;
  bool is_mostly_mean(Index feature) const;
  Vector centred_column(Index feature) const;
  Column scaled_column(Index feature) const;

  Sparse x_;
  std::vector<Column> slots_;
};

}  // namespace bayeslin
