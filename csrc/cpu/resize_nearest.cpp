// Nearest resizing copies bytes, so it serves every type exactly.
#include "cpu/parallel.h"
#include "cpu/pixel_copy.h"
#include "cpu/resize_planes.h"
#include "cpu/resize_tables.h"
#include "cpu/shuffles.h"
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

  // Writes `repeats` rows, one after another.
  void copy(const char* source, char* target, int64_t repeats) const {
    const int64_t row_bytes = table_.rows() * pixel_bytes_;
    const int64_t at_once =
        shuffles_.empty() && pixel_bytes_ < kWide ? 1 : smaller<int64_t>(repeats, 2);
    // With a single row, both stores go to it.
    char* twin = target + (at_once - 1) * row_bytes;
    if (pixel_bytes_ >= kWide) {
      copy_wide_pixels(source, target, twin);
    } else if (!shuffles_.empty()) {
      shuffle(source, target, twin);
    } else {
      copy_pixels(target, pixel_bytes_, table_.rows(),
                  [source, spans = table_.spans.data(), bytes = pixel_bytes_](int64_t j) {
                    return source + spans[j].first * bytes;
                  });
    }
    for (int64_t r = at_once; r < repeats; ++r)
      std::memcpy(target + r * row_bytes, target, row_bytes);
  }

 private:
  static constexpr int kBlock = 16, kWide = 64;

  struct Shuffle {
    int32_t from, from_high, to;
    uint8_t pick[2 * kBlock];
  };

  void copy_wide_pixels(const char* source, char* target, char* twin) const {
    const int64_t bytes = pixel_bytes_;
    for (const Span& span : table_.spans) {
      const char* pixel = source + span.first * bytes;
      for_each_vector<kWide>(bytes, [=](int64_t i) PHI_LAMBDA {
        const auto low = load_bits<Bytes>(pixel + i), high = load_bits<Bytes>(pixel + i + 32);
        for (char* row : {target + i, twin + i}) {
          prefetch(row, kAhead);
          store_bits(row, low);
          store_bits(row + 32, high);
        }
      });
      target += bytes, twin += bytes;
    }
  }

  void shuffle([[maybe_unused]] const char* source, [[maybe_unused]] char* target,
               [[maybe_unused]] char* twin) const {
#ifdef __AVX2__
    for (const Shuffle& block : shuffles_) {
      const char* window = source + block.from;
      const int64_t to = block.to;
      const __m256i bytes = _mm256_shuffle_epi8(
          __m256i(load_halves(window, source + block.from_high)), load_bits<__m256i>(block.pick));
      prefetch(window, kAhead);
      for (char* row : {target + to, twin + to}) prefetch(row, kAhead), store_bits(row, bytes);
    }
#endif
  }

  void plan_shuffles(int64_t in_bytes) {
    const int64_t out_bytes = table_.rows() * pixel_bytes_;
    if (in_bytes < kBlock || out_bytes < 2 * kBlock || larger(in_bytes, out_bytes) > INT32_MAX)
      return;
    bool fits = true;
    for_each_vector<2 * kBlock>(out_bytes, [&](int64_t to) {
      if (!fits) return;
      Shuffle block{0, 0, static_cast<int32_t>(to), {}};
      int64_t j = to / pixel_bytes_, byte = to % pixel_bytes_;
      for (int i = 0; i < 2 * kBlock; ++i) {
        const int64_t pixel = table_.spans[j].first * pixel_bytes_;
        int32_t& window = i < kBlock ? block.from : block.from_high;
        if (i % kBlock == 0) window = smaller(pixel, in_bytes - kBlock);
        fits &= pixel + byte - window < kBlock;
        block.pick[i] = pixel + byte - window;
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
    for (int64_t plane = first / height; plane * height < last; ++plane) {
      const auto* slice =
          static_cast<const char*>(volumes.slice(plane / depth, z->spans[plane % depth].first));
      const int64_t end = smaller(last - plane * height, height);
      for (int64_t j = larger<int64_t>(first - plane * height, 0), next; j < end; j = next) {
        for (next = j + 1; next < end && y->spans[next].first == y->spans[j].first;) ++next;
        copier.copy(slice + y->spans[j].first * row_stride, target, next - j);
        target += (next - j) * row_bytes;
      }
    }
  });
}

}  // namespace torch_phi::PHI_TARGET
