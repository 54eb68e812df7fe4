// Two neighbouring pixels of an 8-bit image fit in one load, so a point costs two loads for all its
// channels, and the vectors can run over points.
#include "cpu/sampling/windows.h"
#include "cpu/simd/shuffles.h"

namespace torch_phi::PHI_TARGET {
namespace {

// Byte `index` of the words that were loaded for each lane.
PHI_INLINE Floats byte_of(const Floats* words, int index) {
  const auto pick = from_lanes<uint32_t>(
      [&](int lane) PHI_LAMBDA { return (4 * lane + index % 4) % kTableBytes | 0x80808000; });
  return to_floats(isa::lookup_widened<int32_t>(Bytes(words[index / 4]), Bytes(pick)));
}

template <int Channels>
void sample_pixels(const Windows<float>& windows, const uint8_t* image, const float* colour,
                   uint8_t* target) {
  constexpr int kWords = ceil_div(2 * Channels, 4);
  // A load may have two bytes to spare. The upper row takes them from after its pixels and the
  // lower row from before, so that both stay inside the image.
  constexpr int kSpare = 4 * kWords - 2 * Channels;
  const uint8_t* lower_rows = image + windows.step[1][1] - kSpare;
  const bool has_fill = windows.has_fill;
  const Lookahead lookahead = windows.lookahead;
  for (int p = 0, count = windows.count; p < count; p += kLanes<float>) {
    const auto weight = [&](int x, int y) PHI_LAMBDA {
      return load(windows.weight[0][x] + p) * load(windows.weight[1][y] + p);
    };
    const Floats weights[] = {weight(0, 0), weight(1, 0), weight(0, 1), weight(1, 1)};
    const uint32_t* start = reinterpret_cast<const uint32_t*>(windows.start) + p;
    lookahead.fetch(image, start);
    Floats upper[kWords], lower[kWords];
    gather_words<kWords>([&](int i) PHI_LAMBDA { return image + start[i]; }, upper);
    start = read_anew(start);
    gather_words<kWords>([&](int i) PHI_LAMBDA { return lower_rows + start[i]; }, lower);
    Ints levels[4] = {};
    PHI_UNROLL
    for (int c = 0; c < Channels; ++c) {
      Floats sum = weights[0] * byte_of(upper, c) + weights[1] * byte_of(upper, Channels + c) +
                   weights[2] * byte_of(lower, kSpare + c) +
                   weights[3] * byte_of(lower, kSpare + Channels + c);
      if (has_fill) sum = smaller(sum + load(windows.fill + p) * colour[c], splat<Floats>(255));
      levels[c] = isa::round_to_ints(sum);
    }
    const Bytes by_channel = isa::pack_blocks(levels[0], levels[1], levels[2], levels[3]);
    store_points<Channels>(target, p, count, [&](uint8_t* place) PHI_LAMBDA {
      store_from_blocks<kBlockLanes * Channels>(place, by_channel, [](int i) PHI_LAMBDA {
        return i % Channels * kBlockLanes + i / Channels;
      });
    });
  }
}

}  // namespace

void sample_bytes(const Windows<float>& windows, const uint8_t* image, int channels,
                  const float* colour, uint8_t* target) {
  visit_constant<1, 2, 3, 4>(channels, [&](auto constant) {
    sample_pixels<decltype(constant)::value>(windows, image, colour, target);
  });
}

}  // namespace torch_phi::PHI_TARGET
