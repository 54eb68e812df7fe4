// Layers with few pixels and many weights, such as a generator's first. Rearranging the weights
// would take longer than using them, so they are multiplied as they lie: a row for each input
// channel, and a column for each tap of each output channel. The products are then added into
// place.
#include <algorithm>

#include "cpu/convolution/conv.h"
#include "cpu/matrix_copy.h"
#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET {
namespace {

constexpr int kCount = kLanes<float>;
constexpr int64_t kMostPixels = 1024, kTaskPixels = 384, kTaskColumns = 256,
                  kMostProducts = 1 << 19;

// The product of an input pixel and a tap, and the output pixel that it goes to.
struct Placement {
  int32_t pixel, tap, target;
};

std::vector<Placement> placements_of(const ConvTranspose& job) {
  std::vector<Placement> placements{{0, 0, 0}}, longer;
  for (int a = kMaxRank - 1; a >= 0; --a) {
    const ConvAxis& axis = job.axis[a];
    const int32_t in = job.input.size[a], out = job.output.size[a], kernel = axis.kernel;
    longer.clear();
    for (const Placement outer : placements) {
      for (int32_t t = 0; t < kernel; ++t) {
        for (int32_t i = 0; i < in; ++i) {
          const int64_t o = i * axis.stride + t * axis.dilation - axis.before;
          if (o < 0 || o >= out) continue;
          longer.push_back(
              {outer.pixel * in + i, outer.tap * kernel + t, outer.target * out + int32_t(o)});
        }
      }
    }
    placements.swap(longer);
  }
  return placements;
}

// A task takes some channels of some images.
struct ColumnsPlan {
  explicit ColumnsPlan(const ConvTranspose& job)
      : taps(job.weight.pixels()),
        taps_are_inner(job.weight.channel_stride != 1),
        images(ceil_div(
            job.input.batch,
            ceil_div(job.input.batch, larger<int64_t>(kTaskPixels / job.input.pixels(), 1)))),
        batches(ceil_div(job.input.batch, images)) {
    const int64_t outputs = job.weight.channels;
    const int64_t shared = ceil_div(outputs, ceil_div(thread_count(), batches));
    channels = round_up(
        smaller(larger(kTaskColumns / taps, taps_are_inner ? int64_t{1} : 32), shared), kCount);
    parts = ceil_div(outputs, channels);
    depth_step = images * job.input.pixels() > 64 ? 128 : 32;
  }

  int64_t columns() const { return channels * taps; }

  const int64_t taps;
  const bool taps_are_inner;  // or else the channels are, as in a channels-last weight
  const int64_t images, batches;
  int64_t channels, parts, depth_step;
};

class ColumnsWorker {
 public:
  ColumnsWorker(const ConvTranspose& job, const ColumnsPlan& plan,
                const std::vector<Placement>& placements)
      : epilogue(job),
        job_(job),
        plan_(plan),
        placements_(placements),
        taps_(tap_offsets(job.weight)),
        input_pitch_(odd_pitch(job.input.channels)),
        weight_pitch_(odd_pitch(plan.columns())),
        tap_pitch_(odd_pitch(job.input.pixels() * plan.channels)),
        inputs_(plan.images * job.input.pixels() * input_pitch_),
        weights_(plan.depth_step * weight_pitch_),
        products_(plan.images * job.input.pixels() * plan.columns()),
        by_tap_(plan.taps_are_inner ? plan.taps * tap_pitch_ : 0),
        sums_(job.output.pixels() * plan.channels) {
    std::memset(weights_.get(), 0, plan.depth_step * weight_pitch_ * sizeof(float));
  }

  void run(int64_t first_image, int64_t first_channel) {
    const int64_t images = smaller(plan_.images, job_.input.batch - first_image);
    const int64_t channels = smaller(plan_.channels, job_.weight.channels - first_channel);
    if (std::exchange(staged_image_, first_image) != first_image) stage(first_image, images);
    for (int64_t k = 0; k < job_.input.channels; k += plan_.depth_step) {
      const int64_t depth = smaller(plan_.depth_step, job_.input.channels - k);
      read_weights(first_channel, channels, k, depth);
      multiply_step(first_channel, images * job_.input.pixels(), k, depth);
    }
    for (int64_t n = 0; n < images; ++n) write(first_image + n, n, first_channel, channels);
  }

  Epilogue<float> epilogue;

 private:
  const float* weights_at(int64_t input, int64_t channel) const {
    return static_cast<const float*>(job_.weight.at(input, channel));
  }

  void stage(int64_t first_image, int64_t images) {
    const View& input = job_.input;
    const int64_t step = pixel_step(input), run = step != 0 ? input.pixels() : input.size[0];
    for (int64_t pixel = 0; pixel < images * input.pixels(); pixel += run) {
      Digits digits{pixel / input.size[0]};
      const int64_t y = digits.take(input.size[1]), z = digits.take(input.size[2]);
      Matrix from = channels_by_x(input, first_image + digits.rest, 0,
                                  y * input.stride[1] + z * input.stride[2]);
      if (step != 0) from.column_stride = step;
      copy_matrix(from, matrix(inputs_.get() + pixel * input_pitch_, 1, input_pitch_),
                  input.channels, run);
    }
  }

  // Rows of weights are often a power of two apart, and would share a few sets of the cache.
  void read_weights(int64_t first_channel, int64_t channels, int64_t k, int64_t depth) {
    const auto copy = [](const float* from, float* to, int64_t count) {
      if (count < kCount) return void(std::copy_n(from, count, to));
      for_each_vector<kCount>(count, [&](int64_t i) PHI_LAMBDA { store(to + i, load(from + i)); });
    };
    for (int64_t r = 0; r < depth; ++r) {
      const float* row = weights_at(k + r, first_channel);
      float* target = weights_.get() + r * weight_pitch_;
      if (plan_.taps_are_inner) {
        copy(row, target, channels * plan_.taps);
      } else {
        for (int64_t t = 0; t < plan_.taps; ++t)
          copy(row + taps_[t], target + t * plan_.channels, channels);
      }
    }
  }

  // Meanwhile, this fetches the weights of the next step through the depth.
  void multiply_step(int64_t first_channel, int64_t pixels, int64_t k, int64_t depth) {
    constexpr int64_t kLine = kCacheLine / sizeof(float);
    const int widest = widest_block(pixels, plan_.columns() / kCount);
    const Pieces panels(plan_.columns() / kCount, widest), blocks(pixels, block_rows(widest));
    const int64_t rows_per_block = ceil_div(depth, panels.count * blocks.count);
    const float* const weights = weights_at(k, first_channel);
    const int64_t pieces = plan_.taps_are_inner ? 1 : plan_.taps, length = plan_.columns() / pieces;
    int64_t fetched = 0;
    Product<float> product{nullptr, input_pitch_,    1,     weights_.get(), weight_pitch_,
                           nullptr, plan_.columns(), depth, /*adds=*/k > 0};
    for (int64_t p = 0, column = 0; p < panels.count; column += panels[p++] * kCount) {
      product.right = weights_.get() + column;
      for (int64_t b = 0, pixel = 0; b < blocks.count; pixel += blocks[b++]) {
        for (const int64_t end = smaller(fetched + rows_per_block, depth); fetched < end;
             ++fetched) {
          const int64_t row = (depth + fetched) * job_.weight.batch_stride;
          for (int64_t t = 0; t < pieces; ++t) {
            for (int64_t i = 0; i < length; i += kLine) prefetch_far(weights, row + taps_[t] + i);
          }
        }
        product.left = inputs_.get() + pixel * input_pitch_ + k;
        product.sums = products_.get() + pixel * plan_.columns() + column;
        multiply_block(product, blocks[b], panels[p]);
      }
    }
  }

  // `own` is the image's number within the task.
  void write(int64_t n, int64_t own, int64_t first_channel, int64_t channels) {
    const View& out = job_.output;
    const int64_t pixels = job_.input.pixels(), width = plan_.channels;
    const float* products = products_.get() + own * pixels * plan_.columns();
    int64_t pixel_pitch = plan_.columns(), tap_pitch = width;
    if (plan_.taps_are_inner) {
      copy_matrix(matrix(products, 1, plan_.taps), matrix(by_tap_.get(), tap_pitch_, 1), plan_.taps,
                  pixels * width);
      products = by_tap_.get(), pixel_pitch = width, tap_pitch = tap_pitch_;
    }
    float* const sums = sums_.get();
    std::fill_n(sums, width, 0);
    if (job_.bias)
      std::copy_n(static_cast<const float*>(job_.bias) + first_channel, channels, sums);
    for (int64_t c = 0; c < width; c += kCount) {
      const Floats bias = load(sums + c);
      for (int64_t i = c; i < out.pixels() * width; i += width) store(sums + i, bias);
    }
    for (const Placement each : placements_) {
      const float* from = products + each.pixel * pixel_pitch + each.tap * tap_pitch;
      float* to = sums + each.target * width;
      for (int64_t c = 0; c < width; c += kCount) store(to + c, load(to + c) + load(from + c));
    }
    if (channels == width) epilogue.apply(sums, out.pixels() * width);
    for (int64_t i = 0; channels < width && i < out.pixels(); ++i)
      epilogue.apply(sums + i * width, channels);
    copy_matrix(matrix(sums, 1, width),
                {out.at(n, first_channel), out.dtype, out.channel_stride, pixel_step(out)},
                channels, out.pixels());
  }

  const ConvTranspose& job_;
  const ColumnsPlan& plan_;
  const std::vector<Placement>& placements_;
  const std::vector<int64_t> taps_;
  const int64_t input_pitch_, weight_pitch_, tap_pitch_;
  const Scratch<float> inputs_;    // [pixel, input channel]
  const Scratch<float> weights_;   // [input channel, column]
  const Scratch<float> products_;  // [pixel, column]
  const Scratch<float> by_tap_;    // one image's products as [tap, pixel, channel]
  const Scratch<float> sums_;      // [output pixel, channel]
  int64_t staged_image_ = -1;
};

bool has_dense_rows(const View& weight) {
  const bool taps_are_dense =
      pixel_step(weight) == 1 && (weight.channels == 1 || weight.channel_stride == weight.pixels());
  return weight.channel_stride == 1 || taps_are_dense;
}

}  // namespace

Work columns_work(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  if (sums_doubles(job) || job.groups > 1 || input.pixels() > kMostPixels ||
      larger<double>(1.0 * weight.pixels() * input.pixels(), out.pixels()) * kCount >
          kMostProducts ||
      !has_dense_rows(weight)) {
    return kImpossible;
  }
  const ColumnsPlan plan(job);
  const double tasks = plan.batches * plan.parts, pixels = plan.images * input.pixels();
  const int64_t vectors = plan.columns() / kCount,
                steps = ceil_div(input.channels, plan.depth_step);
  const double per_product = 1 + 2 * plan.taps_are_inner;
  Work work;
  work.products = tasks * input.channels * product_steps(pixels, vectors);
  work.vectors = tasks * vectors * (2 * input.channels + per_product * pixels) +
                 (4 * elements_of(out) +
                  2 * smaller<double>(plan.parts, thread_count()) * elements_of(input)) /
                     kCount;
  work.elements = weight.pixels() * (4.0 * input.pixels() + tasks * pixels);
  work.calls = tasks * (steps * pixels * vectors / 24 + 4 * plan.images);
  work.tasks = tasks;
  return work;
}

int32_t conv_columns(const ConvTranspose& job) {
  const ColumnsPlan plan(job);
  const std::vector<Placement> placements = placements_of(job);
  const int64_t tasks = plan.batches * plan.parts;
  SharedMax largest;
  parallel_for(tasks, columns_work(job).cycles() / tasks, [&](int64_t first, int64_t last) {
    ColumnsWorker worker(job, plan, placements);
    for (int64_t task = first; task < last; ++task) {
      worker.run(task / plan.parts * plan.images, task % plan.parts * plan.channels);
    }
    largest.report(worker.epilogue.largest_bits());
  });
  return largest.get();
}

}  // namespace torch_phi::PHI_TARGET
