// Bands let many threads sum the gradient of one image. A band is a range of its pixels, and takes
// the taps that fall in it, in the order of their points. So the cuts change no bit of the sums.
#pragma once

#include <vector>

#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {

// Pixels [first, last), numbered through all rows.
struct Band {
  int64_t first, last;

  int64_t pixels() const { return last - first; }
  bool meets(Band other) const { return first < other.last && other.first < last; }
};

class Bands {
 public:
  // Cuts each image into `count` bands of about equal work.
  Bands(const Sampling& job, int64_t count);

  Band band(int64_t n, int64_t i) const {
    if (count_ == 1) return {0, pixels_};
    return {cuts_[n * (count_ + 1) + i], cuts_[n * (count_ + 1) + i + 1]};
  }

  // False if no tap of a tile falls in `band`. Tiles are numbered through the batch of points.
  bool may_reach(int64_t tile, Band band) const {
    return count_ == 1 || reaches_[tile].meets(band);
  }

 private:
  void cut(const Sampling& job, int64_t n);

  const int64_t count_, pixels_;
  std::vector<Band> reaches_;
  std::vector<int64_t> cuts_;
};

}  // namespace torch_phi::PHI_TARGET
