// Two neighbouring pixels of an 8-bit photo fit in one 64-bit load, so a point costs two loads for
// all its channels, and the vectors can run over points.
#include "cpu/sampling/windows.h"
#include "cpu/shuffles.h"

namespace torch_phi::PHI_TARGET {

#ifdef __AVX2__

namespace {

// Byte `index` of each lane's eight, which are split over two vectors.
PHI_INLINE Floats byte_of(const Floats* words, int index) {
  const Ints pick = (Ints{0, 4, 8, 12, 0, 4, 8, 12} + index % 4) | ~0xff;
  return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(__m256i(words[index / 4]), __m256i(pick)));
}

template <int Channels>
void sample_pixels(const Windows<float>& windows, const uint8_t* image, uint8_t* target) {
  constexpr int kGroup = 8;
  // With three channels a load has two bytes to spare. The upper row takes them from after its
  // pixels and the lower row from before, so that both stay inside the image.
  constexpr int kSpare = 8 - 2 * Channels;
  const uint8_t* lower_rows = image + windows.step[1][1] - kSpare;
  const int count = windows.count;
  const bool has_fill = windows.has_fill;
  const int64_t upcoming = windows.upcoming;
  const int last_group = (count - 1) / kGroup * kGroup;
  uint8_t rest[kGroup * 4];
  for (int p = 0; p < count; p += kGroup) {
    const uint32_t* start = reinterpret_cast<const uint32_t*>(windows.start) + p;
    prefetch(image + start[0], upcoming);
    Floats upper[2], lower[2];
    gather_words<2>([&](int i) { return image + start[i]; }, upper);
    gather_words<2>([&](int i) { return lower_rows + start[i]; }, lower);
    const auto weight = [&](int x, int y) {
      return load(windows.weight[0][x] + p) * load(windows.weight[1][y] + p);
    };
    const Floats weights[] = {weight(0, 0), weight(1, 0), weight(0, 1), weight(1, 1)};
    __m256i levels[4];
    PHI_UNROLL
    for (int c = 0; c < Channels; ++c) {
      Floats sum = weights[0] * byte_of(upper, c) + weights[1] * byte_of(upper, Channels + c) +
                   weights[2] * byte_of(lower, kSpare + c) +
                   weights[3] * byte_of(lower, kSpare + Channels + c);
      if (has_fill) sum = smaller(sum + load(windows.fill + p), splat<Floats>(255));
      levels[c] = _mm256_cvtps_epi32(sum);
    }
    const __m256i planar = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                               _mm256_packs_epi32(levels[2], levels[Channels - 1]));
    const __m128i order = Channels == 3
                              ? _mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0)
                              : _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m256i pixels = _mm256_shuffle_epi8(planar, _mm256_broadcastsi128_si256(order));
    uint8_t* out = p < last_group ? target + p * Channels : rest;
    store_bits(out, _mm256_castsi256_si128(pixels));
    const __m128i second = _mm256_extracti128_si256(pixels, 1);
    if constexpr (Channels == 4) {
      store_bits(out + 16, second);
    } else {
      _mm_storeu_si64(out + 12, second);
      store_bits(out + 20, _mm_extract_epi32(second, 2));
    }
  }
  std::memcpy(target + last_group * Channels, rest, (count - last_group) * Channels);
}

}  // namespace

bool is_photo(const Sampling& job) {
  const auto interleaved = [](const View& view) {
    return view.channel_stride == 1 && view.stride[0] == view.channels;
  };
  const View& image = job.image;
  return image.dtype == Dtype::Byte && job.rank == 2 && job.rule.taps == 2 &&
         (image.channels == 3 || image.channels == 4) && interleaved(image) &&
         interleaved(job.values) && image.stride[1] >= image.channels;
}

void sample_photo(const Windows<float>& windows, const uint8_t* image, int channels,
                  uint8_t* target) {
  (channels == 3 ? sample_pixels<3> : sample_pixels<4>)(windows, image, target);
}

#else

bool is_photo(const Sampling&) {
  return false;
}

void sample_photo(const Windows<float>&, const uint8_t*, int, uint8_t*) {}

#endif

}  // namespace torch_phi::PHI_TARGET
