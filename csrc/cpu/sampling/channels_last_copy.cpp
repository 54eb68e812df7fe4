#include "cpu/sampling/channels_last_copy.h"

#include "cpu/parallel.h"
#include "cpu/sampling/points.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int64_t kPartBytes = 2 << 20;   // small enough to stay in cache until it is sampled
constexpr int64_t kMostBytes = 30 << 20;  // past this, malloc maps fresh pages for every call

void copy_images(const View& from, int64_t n, const View& to) {
  const int64_t pixels = from.pixels();
  const bool flat = from.plane_reach() == pixels - 1 && from.stride[0] == 1 &&
                    (from.size[1] == 1 || from.stride[1] == from.size[0]);
  const int64_t size[] = {flat ? pixels : from.size[0], flat ? 1 : from.size[1], from.size[2]};
  const auto copy_tile = [&](int64_t i, int64_t begin, int count) {
    for_each_row_stretch(size, begin, count, [&](int p, int length, auto x, auto y, auto z) {
      const int64_t offset = x * from.stride[0] + y * from.stride[1] + z * from.stride[2];
      copy_matrix(channels_by_x(from, n + i, 0, offset),
                  {to.at(i, 0, (begin + p) * to.channels), to.dtype, 1, to.channels}, from.channels,
                  length);
    });
  };
  parallel_for(to.batch * ceil_div(pixels, kTile), smaller<int64_t>(pixels, kTile) * from.channels,
               [&](int64_t first, int64_t last) { for_each_tile(pixels, first, last, copy_tile); });
}

int64_t copy_element_bytes(const View& image) {
  return image.dtype == Dtype::Double ? 8 : 4;
}

}  // namespace

int64_t most_copied_channels(const View& image) {
  return kMostBytes / copy_element_bytes(image) / image.pixels();
}

void with_channels_last_copy(const Sampling& job, bool keep_batch_whole,
                             c10::function_ref<void(const Sampling&, int64_t)> body) {
  const View& image = job.image;
  if (most_copied_channels(image) < image.channels) return body(job, 0);
  const bool is_double = image.dtype == Dtype::Double;
  const int64_t element_bytes = copy_element_bytes(image);
  const int64_t image_bytes = image.pixels() * image.channels * element_bytes;
  const int64_t images = keep_batch_whole
                             ? image.batch
                             : smaller(image.batch, larger<int64_t>(kPartBytes / image_bytes, 1));
  if (images > kMostBytes / image_bytes) return body(job, 0);

  const Scratch<char> copy(images * image_bytes);
  Sampling part = job;
  View& packed = part.image;
  packed.data = copy.get();
  packed.dtype = is_double ? Dtype::Double : Dtype::Float;
  packed.element_bytes = element_bytes;
  packed.channel_stride = 1;
  int64_t stride = image.channels;
  for (int a = 0; a < kMaxRank; stride *= image.size[a++]) packed.stride[a] = stride;
  packed.batch_stride = image.batch > 1 ? stride : 0;
  for (int64_t n = 0; n < image.batch; n += images) {
    packed.batch = smaller(images, image.batch - n);
    if (image.batch > 1) part.values.batch = packed.batch;
    part.values.data = job.values.at(n, 0);
    part.coords.data = job.coords.at(n, 0);
    part.coords.batch = smaller(job.coords.batch, part.values.batch);
    copy_images(image, n, packed);
    body(part, n);
  }
}

}  // namespace torch_phi::PHI_TARGET
