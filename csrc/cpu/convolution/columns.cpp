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
// Rows of weights are often a power of two apart, and only so many of those stay in the cache.
constexpr int64_t kDepthStep = 64;
constexpr int64_t kMostPixels = 2048, kTaskPixels = 384, kTaskColumns = 256,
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
          const int64_t o = output_of(axis, i, t);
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
    const int64_t wanted =
        larger(kTaskColumns / taps, taps_are_inner ? int64_t{1} : kMostVectors * kCount);
    channels = smaller(round_up(smaller(wanted, shared), kCount), outputs / kCount * kCount);
    parts = ceil_div(outputs, channels);
  }

  int64_t columns() const { return channels * taps; }

  const int64_t taps;
  const bool taps_are_inner;  // or else the channels are, as in a channels-last weight
  const int64_t images, batches;
  int64_t channels, parts;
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
        tap_pitch_(odd_pitch(job.input.pixels() * plan.channels)),
        inputs_(plan.images * job.input.pixels() * input_pitch_),
        products_(plan.images * job.input.pixels() * plan.columns()),
        by_tap_(plan.taps_are_inner ? plan.taps * tap_pitch_ : 0),
        sums_(job.output.pixels() * plan.channels) {}

  void run(int64_t first_image, int64_t first_channel) {
    const int64_t images = smaller(plan_.images, job_.input.batch - first_image);
    if (std::exchange(staged_image_, first_image) != first_image) stage(first_image, images);
    // The last task overlaps the one before, rather than reading past the end.
    const int64_t start = smaller(first_channel, job_.weight.channels - plan_.channels);
    for (int64_t k = 0; k < job_.input.channels; k += kDepthStep) {
      multiply_step(start, images * job_.input.pixels(), k);
    }
    for (int64_t n = 0; n < images; ++n) write(first_image + n, n, start, first_channel - start);
  }

  Epilogue<float> epilogue;

 private:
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

  // Meanwhile, this fetches the weights of the next step, or of the next task's first.
  void multiply_step(int64_t first_channel, int64_t pixels, int64_t k) {
    constexpr int64_t kLine = kCacheLine / sizeof(float);
    const View& weight = job_.weight;
    const int64_t depth = smaller(kDepthStep, weight.batch - k);
    const int64_t next_step =
        k + depth < weight.batch ? depth * weight.batch_stride
                                 : plan_.channels * weight.channel_stride - k * weight.batch_stride;
    const int64_t pieces = plan_.taps_are_inner ? 1 : plan_.taps,
                  vectors = plan_.columns() / pieces / kCount;
    const int widest = widest_block(pixels, vectors);
    const Pieces panels(vectors, widest), blocks(pixels, block_rows(widest));
    Product<float> product{nullptr, input_pitch_,    1,     nullptr,       weight.batch_stride,
                           nullptr, plan_.columns(), depth, /*adds=*/k > 0};
    for (int64_t piece = 0, column = 0; piece < pieces; ++piece) {
      product.right = static_cast<const float*>(weight.at(k, first_channel, taps_[piece]));
      for (int64_t p = 0; p < panels.count; ++p) {
        const int64_t width = panels[p] * kCount;
        for (int64_t b = 0, pixel = 0; b < blocks.count; pixel += blocks[b++]) {
          const bool fetches_rest = b == blocks.count / 2 && width > 2 * kLine;
          product.fetch_ahead = b == 0 ? next_step : fetches_rest ? next_step + 2 * kLine : 0;
          product.left = inputs_.get() + pixel * input_pitch_ + k;
          product.sums = products_.get() + pixel * plan_.columns() + column;
          multiply_block(product, blocks[b], panels[p]);
        }
        product.right += width, column += width;
      }
    }
  }

  // `own` is the image's number within the task. The first `skipped` channels are another task's.
  void write(int64_t n, int64_t own, int64_t first_channel, int64_t skipped) {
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
    const auto* biases = static_cast<const float*>(job_.bias);
    for (int64_t c = 0; c < width; c += kCount) {
      const Floats bias = biases ? load(biases + first_channel + c) : Floats{};
      for (int64_t i = c; i < out.pixels() * width; i += width) store(sums + i, bias);
    }
    for (const Placement each : placements_) {
      const float* from = products + each.pixel * pixel_pitch + each.tap * tap_pitch;
      float* to = sums + each.target * width;
      for (int64_t c = 0; c < width; c += kCount) store(to + c, load(to + c) + load(from + c));
    }
    epilogue.apply(sums, out.pixels() * width);
    copy_matrix(
        matrix(sums + skipped, 1, width),
        {out.at(n, first_channel + skipped), out.dtype, out.channel_stride, pixel_step(out)},
        width - skipped, out.pixels());
  }

  const ConvTranspose& job_;
  const ColumnsPlan& plan_;
  const std::vector<Placement>& placements_;
  const std::vector<int64_t> taps_;
  const int64_t input_pitch_, tap_pitch_;
  const Scratch<float> inputs_;    // [pixel, input channel]
  const Scratch<float> products_;  // [pixel, column]
  const Scratch<float> by_tap_;    // one image's products as [tap, pixel, channel]
  const Scratch<float> sums_;      // [output pixel, channel]
  int64_t staged_image_ = -1;
};

bool has_dense_rows(const View& weight) {
  const bool taps_are_dense = pixel_step(weight) == 1 && weight.channel_stride == weight.pixels();
  return weight.channel_stride == 1 || taps_are_dense;
}

}  // namespace

Work columns_work(const ConvTranspose& job) {
  const View &input = job.input, &weight = job.weight, &out = job.output;
  if (sums_doubles(job) || job.groups > 1 || weight.channels < kCount ||
      input.pixels() > kMostPixels ||
      larger<double>(1.0 * weight.pixels() * input.pixels(), out.pixels()) * kCount >
          kMostProducts ||
      !has_dense_rows(weight)) {
    return kImpossible;
  }
  const ColumnsPlan plan(job);
  const double tasks = plan.batches * plan.parts, pixels = plan.images * input.pixels();
  const int64_t vectors = plan.columns() / kCount, steps = ceil_div(input.channels, kDepthStep);
  const double per_product = 1 + 2 * plan.taps_are_inner;
  Work work;
  work.products = tasks * input.channels * product_steps(pixels, vectors);
  work.vectors = tasks * vectors * (0.5 * input.channels + per_product * pixels) +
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
  share_tasks(tasks, columns_work(job).cycles(), [&](auto for_each_task) {
    ColumnsWorker worker(job, plan, placements);
    for_each_task([&](int64_t task) {
      worker.run(task / plan.parts * plan.images, task % plan.parts * plan.channels);
    });
    largest.report(worker.epilogue.largest_bits());
  });
  return largest.get();
}

}  // namespace torch_phi::PHI_TARGET
