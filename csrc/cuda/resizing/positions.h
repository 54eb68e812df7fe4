// Where the linear and cubic filters put each output pixel.
#pragma once

#include "core/resize_rows.h"
#include "cuda/launch.h"

namespace torch_phi::PHI_TARGET {

template <class Real, int K>
struct Cell {
  int first;  // tap, which may lie outside
  Real weight[K];
};

// float32 is too coarse for positions, and most GPUs are slow at float64, so single precision takes
// them in fixed point. The axis must be shorter than 2^31.
template <class Real>
class Positions {
 public:
  Positions() = default;
  explicit Positions(const ResizeAxis& axis) : axis_(axis), last_(axis.in - 1) {
    constexpr double kOne = 0x1p32;
    constexpr int kHalfOfLastPlace = 1 << 7;  // `cell` keeps 24 of the fraction's 32 bits
    step_ = axis.ratio * kOne;
    fine_step_ = (axis.ratio * kOne - step_) * kOne;
    origin_ = std::llrint(position_of(axis, 0) * kOne) + kHalfOfLastPlace;
  }

  template <int K>
  PHI_DEVICE Cell<Real, K> cell(int j) const {
    int whole;
    Real fraction;
    if constexpr (std::is_same_v<Real, double>) {
      const double position = position_of(axis_, j);
      whole = static_cast<int>(std::floor(position));
      fraction = position - whole;
    } else {
      const uint32_t steps = j;
      const int64_t position =
          origin_ + steps * step_ + int64_t(uint64_t{steps} * fine_step_ >> 32);
      whole = static_cast<int>(position >> 32);
      fraction = static_cast<float>(static_cast<uint32_t>(position) >> 8) * 0x1p-24f;
    }
    if (K == 2 && whole < 0) whole = 0, fraction = 0;
    Cell<Real, K> cell{whole - kLeadingTaps<K>, {}};
    filter_weights(fraction, 0, cell.weight);
    return cell;
  }

  PHI_DEVICE int inside(int pixel) const { return smaller(larger(pixel, 0), last_); }

 private:
  ResizeAxis axis_;
  int last_;
  int64_t origin_, step_;  // with 32 bits after the point
  uint32_t fine_step_;     // the next 32
};

}  // namespace torch_phi::PHI_TARGET
