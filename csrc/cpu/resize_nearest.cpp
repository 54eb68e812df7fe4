// Nearest resizing copies bytes, so it serves every type exactly.
#include "cpu/parallel.h"
#include "cpu/pixel_copy.h"
#include "cpu/resize_planes.h"
#include "cpu/resize_tables.h"
#include "cpu/simd.h"
#include "kernels/entry_points.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Copies a row. Where every 16 bytes of the output come from 16 neighbouring bytes of the input,
// as when small pixels are repeated, that is one load and one shuffle.
class RowCopier {
 public:
  RowCopier(const HostTable<float>& table, int64_t pixel_bytes, [[maybe_unused]] int64_t in_pixels,
            [[maybe_unused]] int64_t rows)
      : table_(table), pixel_bytes_(pixel_bytes) {
#ifdef __AVX2__
    constexpr int64_t kRowsToRepayPlan = 32;
    if (pixel_bytes < kBlock && rows >= kRowsToRepayPlan) plan_shuffles(in_pixels * pixel_bytes);
#endif
  }

  void copy(const char* source, char* target) const {
    if (table_.is_identity) {
      std::memcpy(target, source, table_.rows() * pixel_bytes_);
      return;
    }
#ifdef __AVX2__
    for (const Shuffle& block : shuffles_) {
      store_bits(target + block.to, _mm_shuffle_epi8(load_bits<__m128i>(source + block.from),
                                                     load_bits<__m128i>(block.pick)));
    }
#endif
    if (!shuffles_.empty()) return;
    copy_pixels(target, pixel_bytes_, table_.rows(),
                [source, spans = table_.spans.data(), bytes = pixel_bytes_](int64_t j) {
                  return source + spans[j].first * bytes;
                });
  }

 private:
  static constexpr int kBlock = 16;

  struct Shuffle {
    int64_t from, to;
    uint8_t pick[kBlock];
  };

  void plan_shuffles(int64_t in_bytes) {
    const int64_t out_bytes = table_.rows() * pixel_bytes_;
    if (in_bytes < kBlock || out_bytes < kBlock) return;
    bool fits = true;
    for_each_vector<kBlock>(out_bytes, [&](int64_t to) {
      if (!fits) return;
      int64_t j = to / pixel_bytes_, byte = to % pixel_bytes_;
      Shuffle block{smaller(table_.spans[j].first * pixel_bytes_, in_bytes - kBlock), to, {}};
      for (uint8_t& pick : block.pick) {
        const int64_t distance = table_.spans[j].first * pixel_bytes_ + byte - block.from;
        fits &= distance < kBlock;
        pick = distance;
        if (++byte == pixel_bytes_) byte = 0, ++j;
      }
      shuffles_.push_back(block);
    });
    if (!fits) shuffles_.clear();
  }

  const HostTable<float>& table_;
  const int64_t pixel_bytes_;
  std::vector<Shuffle> shuffles_;
};

}  // namespace

void resize_nearest(const Resize& job, Runtime&) {
  const Volumes volumes(job);
  const auto x = host_table<float>(job.axis[0], false), y = host_table<float>(job.axis[1], false),
             z = host_table<float>(job.axis[2], false);
  const int64_t height = y->rows(), depth = z->rows(), rows = volumes.count * depth * height;
  const int64_t pixel_bytes = volumes.pixel * job.input.element_bytes;
  const int64_t row_bytes = x->rows() * pixel_bytes;
  const int64_t row_stride = job.input.stride[1] * job.input.element_bytes;
  const RowCopier copier(*x, pixel_bytes, job.input.size[0], rows);

  parallel_for(rows, row_bytes / 4 + 16, [&](int64_t first, int64_t last) {
    char* target = static_cast<char*>(job.output.data) + first * row_bytes;
    const char* previous = nullptr;
    for (int64_t plane = first / height; plane * height < last; ++plane) {
      const auto* slice =
          static_cast<const char*>(volumes.slice(plane / depth, z->spans[plane % depth].first));
      const int64_t end = smaller(last - plane * height, height);
      for (int64_t j = larger<int64_t>(first - plane * height, 0); j < end; ++j) {
        const char* source = slice + y->spans[j].first * row_stride;
        if (source == previous && pixel_bytes < 64) {
          std::memcpy(target, target - row_bytes, row_bytes);
        } else {
          copier.copy(source, target);
        }
        previous = source;
        target += row_bytes;
      }
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
