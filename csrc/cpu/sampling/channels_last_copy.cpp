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

int64_t copy_bytes(const View& image) {
  return image.pixels() * image.channels * copy_element_bytes(image);
}

int64_t images_of_a_part(const View& image) {
  return smaller(image.batch, larger<int64_t>(kPartBytes / copy_bytes(image), 1));
}

void for_each_copy(const View& image, int64_t images,
                   c10::function_ref<void(const View&, int64_t)> body) {
  const Scratch<char> copy(images * copy_bytes(image));
  View packed = image;
  packed.data = copy.get();
  packed.dtype = image.dtype == Dtype::Double ? Dtype::Double : Dtype::Float;
  packed.element_bytes = copy_element_bytes(image);
  packed.channel_stride = 1;
  int64_t stride = image.channels;
  for (int a = 0; a < kMaxRank; stride *= image.size[a++]) packed.stride[a] = stride;
  packed.batch_stride = image.batch > 1 ? stride : 0;
  for (int64_t n = 0; n < image.batch; n += images) {
    packed.batch = smaller(images, image.batch - n);
    copy_images(image, n, packed);
    body(packed, n);
  }
}

}  // namespace

int64_t most_copied_channels(const View& image) {
  return kMostBytes / copy_element_bytes(image) / image.pixels();
}

void with_channels_last_copy(const Sampling& job, bool keep_batch_whole,
                             c10::function_ref<void(const Sampling&, int64_t)> body) {
  const View& image = job.image;
  if (most_copied_channels(image) < image.channels) return body(job, 0);
  const int64_t images = keep_batch_whole ? image.batch : images_of_a_part(image);
  if (images > kMostBytes / copy_bytes(image)) return body(job, 0);
  for_each_copy(image, images, [&](const View& packed, int64_t n) {
    Sampling part = job;
    part.image = packed;
    if (image.batch > 1) part.values.batch = packed.batch;
    part.values.data = job.values.at(n, 0);
    part.coords.data = job.coords.at(n, 0);
    part.coords.batch = smaller(job.coords.batch, part.values.batch);
    body(part, n);
  });
}

void with_interleaved_images(const View& image,
                             c10::function_ref<void(const View&, int64_t)> body) {
  const bool is_real = image.dtype == Dtype::Float || image.dtype == Dtype::Double;
  if (is_real && has_adjacent_channels(image)) return body(image, 0);
  for_each_copy(image, images_of_a_part(image), body);
}

}  // namespace torch_phi::PHI_TARGET
