// The taps of every box, and the parts of each image that they read.
#pragma once

#include <algorithm>
#include <vector>

#include "core/boxes.h"
#include "cpu/parallel.h"
#include "kernels/elements.h"

namespace torch_phi::PHI_TARGET {

// Along one side of a box. Samples of a bin that share a pixel share a tap.
template <class Real>
struct BinTap {
  int32_t pixel, bin;
  Real weight;
};

template <class Real>
PHI_INLINE BoxSide<Real> side_of(const SampleSums& job, int64_t box, int a) {
  const auto entry = [&](int i) {
    return load_any<Real>(job.places.at(box, i), job.places.dtype, 0);
  };
  return BoxSide<Real>(entry(1 + a), entry(3 + a), job.bins[a], job.image.size[a], job.box_rule);
}

PHI_INLINE int64_t image_of(const SampleSums& job, int64_t box) {
  return load_any<double>(job.places.at(box, 0), job.places.dtype, 0);
}

template <class Real>
class BoxPlan {
 public:
  using SideTaps = std::vector<BinTap<Real>>;
  static constexpr int64_t kSegment = 16;  // pixels of a row, which are read together or not at all

  struct Box {
    int64_t number;
    SideTaps side[2];
  };

  struct Image {
    int64_t n;
    std::vector<Box> boxes;
    std::vector<char> is_read;  // for each segment
  };

  explicit BoxPlan(const SampleSums& job)
      : job_(job), segments_(ceil_div(job.image.size[0], kSegment)) {
    const std::vector<Box*> boxes = sort_into_images();
    parallel_for(boxes.size(), 400 * (job.bins[0] + job.bins[1]), [&](int64_t first, int64_t last) {
      for (int64_t k = first; k < last; ++k) {
        for (int a = 0; a < 2; ++a) list_taps(boxes[k]->number, a, boxes[k]->side[a]);
      }
    });
    parallel_for(images.size(), 1000 * boxes.size() / images.size(), [&](auto first, auto last) {
      for (int64_t i = first; i < last; ++i) mark_segments(images[i]);
    });
    for (const Box* box : boxes) taps += box->side[0].size() * box->side[1].size();
  }

  // Calls body(y, x, length) for each stretch of a row that the image's boxes read.
  template <class Body>
  void for_each_stretch(const Image& image, Body body) const {
    for (int64_t y = 0; y < job_.image.size[1]; ++y) {
      const char *row = image.is_read.data() + y * segments_, *end = row + segments_;
      for (const char* last = row; last != end;) {
        const char* first = std::find(last, end, true);
        last = std::find(first, end, false);
        const int64_t x = (first - row) * kSegment;
        if (first != last) body(y, x, smaller((last - row) * kSegment, job_.image.size[0]) - x);
      }
    }
  }

  std::vector<Image> images;  // those that have boxes
  int64_t taps = 0;           // of all bins

 private:
  std::vector<Box*> sort_into_images() {
    std::vector<std::pair<int64_t, int64_t>> order;
    for (int64_t k = 0; k < job_.places.batch; ++k) {
      order.emplace_back(image_of(job_, k), k);
    }
    std::sort(order.begin(), order.end());
    for (const auto& [n, k] : order) {
      if (images.empty() || images.back().n != n) images.push_back({n, {}, {}});
      images.back().boxes.push_back({k, {}});
    }
    std::vector<Box*> all;
    for (Image& image : images) {
      for (Box& box : image.boxes) all.push_back(&box);
    }
    return all;
  }

  void list_taps(int64_t box, int a, SideTaps& list) const {
    const int32_t bins = job_.bins[a];
    const BoxSide<Real> side = side_of<Real>(job_, box, a);
    list.reserve(smaller<int64_t>(int64_t{2} * bins * side.count, job_.image.size[a] + 2 * bins));
    for (int32_t bin = 0; bin < bins; ++bin) {
      const size_t first = list.size();
      for (int i = 0; i < side.count; ++i) {
        const BoxSample<Real> sample = side.sample(bin, i);
        for (int k = 0; k < 2; ++k) {
          if (sample.weight[k] == 0) continue;
          // Samples come in order, so only the last two taps can be on this pixel.
          size_t same = list.size() < first + 2 ? first : list.size() - 2;
          while (same < list.size() && list[same].pixel != sample.pixel[k]) ++same;
          if (same == list.size()) list.push_back({int32_t(sample.pixel[k]), bin, 0});
          list[same].weight += sample.weight[k];
        }
      }
    }
  }

  void mark_segments(Image& image) const {
    image.is_read.resize(job_.image.size[1] * segments_);
    for (const Box& box : image.boxes) {
      int64_t first = segments_, last = 0;
      for (const BinTap<Real>& tap : box.side[0]) {
        first = smaller(first, tap.pixel / kSegment);
        last = larger(last, tap.pixel / kSegment + 1);
      }
      if (first >= last) continue;
      for (const BinTap<Real>& tap : box.side[1]) {
        std::fill_n(&image.is_read[tap.pixel * segments_ + first], last - first, true);
      }
    }
  }

  const SampleSums& job_;
  const int64_t segments_;  // of a row
};

}  // namespace torch_phi::PHI_TARGET
