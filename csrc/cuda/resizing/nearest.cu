// The resizer's nearest filter, which copies words of any type.
#include "cuda/resizing/paths.h"
#include "cuda/resizing/strips.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Index>
struct Copy {
  Strips<Index> strips;
  ResizeAxis axis[kMaxRank];
  const void* input;
  void* output;
  int word_bytes;

  PHI_DEVICE void operator()() const {
    const Index thread = thread_number<Index>();
    if (thread >= strips.count) return;
    const auto mine = strips.share(thread);
    const Index slice = mine.input + nearest_pixel(axis[2], mine.z) * strips.stride[2];
    Index offsets[kStripColumns];
    PHI_UNROLL
    for (int i = 0; i < kStripColumns; ++i) {
      Index x = strips.column(mine, i, kStripColumns);
      const Index channel = strips.pixel.take(x);
      offsets[i] = slice + nearest_pixel(axis[0], x) * strips.stride[0] + channel;
    }
    visit_word(word_bytes, [&](auto* type) {
      using W = Pointee<decltype(type)>;
      Pack<W, kStripColumns> words{};
      Index held = -1;
      PHI_UNROLL_BY(1)
      for (Index row = mine.first_row; row < mine.end_row; ++row) {
        const Index source = nearest_pixel(axis[1], row);
        if (source != held) {
          held = source;
          const W* from = at(static_cast<const W*>(input), source * strips.stride[1]);
          PHI_UNROLL
          for (int i = 0; i < kStripColumns; ++i) words.element[i] = *at(from, offsets[i]);
        }
        strips.store(static_cast<W*>(output), mine, row, words);
      }
    });
  }
};

template <class Index>
void launch_copy(const Resize& job, Runtime& runtime) {
  const bool packs = job.channels_last && is_packed(job.input) && is_packed(job.output);
  const View input = packs ? as_packs(job.input) : job.input;
  const View output = packs ? as_packs(job.output) : job.output;
  const int most_rows = packs ? 4 : 16;
  const Copy<Index> body{{input, output, job.channels_last, kStripColumns, most_rows},
                         {job.axis[0], job.axis[1], job.axis[2]},
                         input.data,
                         output.data,
                         input.element_bytes};
  launch(threads_for(body.strips.count), body, runtime);
}

}  // namespace

void resize_by_copying(const Resize& job, Runtime& runtime) {
  fits_32_bits(job) ? launch_copy<int32_t>(job, runtime) : launch_copy<int64_t>(job, runtime);
}

}  // namespace torch_phi::PHI_TARGET
