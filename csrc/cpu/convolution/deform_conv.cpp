// Deformable convolution. A thread samples a tile of output pixels for every tap, and multiplies
// that by the filter while it is still in the cache.
#include <algorithm>
#include <optional>
#include <vector>

#include "cpu/convolution/product.h"
#include "cpu/parallel.h"
#include "cpu/sampling/channels_last_copy.h"
#include "cpu/sampling/sums_tile.h"
#include "kernels/entry_points.h"
#include "kernels/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

// The filter as panels [tap, channel, output], each a few vectors of one group's outputs wide.
template <class Real>
class PackedFilter {
 public:
  struct Panel {
    int64_t group, first_output, outputs, vectors;
    Real* data;  // the bias follows the weights
    std::vector<Term> terms;
  };

  // Tap t of the samples starts `tap_stride` after the one before.
  PackedFilter(const DeformConv& job, int64_t tile_rows, int64_t tap_stride)
      : job_(job),
        taps_(job.samples.taps()),
        depth_(job.weight.channels),
        groups_(job.samples.image.channels / depth_),
        outputs_(job.weight.batch / groups_),
        data_(groups_ * round_up(outputs_, kLanes<Real>) * (taps_ * depth_ + 1)) {
    const int64_t vectors = ceil_div(outputs_, kLanes<Real>);
    const Pieces pieces(vectors, widest_block(tile_rows, vectors));
    Real* next = data_.get();
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t p = 0, first = 0; p < pieces.count; first += pieces[p++] * kLanes<Real>) {
        const int64_t width = pieces[p] * kLanes<Real>;
        Panel panel{
            group, group * outputs_ + first, smaller(width, outputs_ - first), pieces[p], next, {}};
        for (int64_t t = 0; t < taps_; ++t)
          panel.terms.push_back({t * tap_stride, t * depth_ * width});
        panels.push_back(std::move(panel));
        next += width * (taps_ * depth_ + 1);
      }
    }
    const int64_t blocks = ceil_div(depth_, kChannelsAtOnce);
    parallel_for(
        panels.size() * blocks, taps_ * kChannelsAtOnce * pieces[0] * kLanes<Real> * 4,
        [&](int64_t first, int64_t last) {
          const Scratch<Real> turned(kChannelsAtOnce * taps_ * kMostVectors * kLanes<Real>);
          for (int64_t task = first; task < last; ++task) {
            pack(panels[task / blocks], task % blocks * kChannelsAtOnce, turned.get());
          }
        });
  }

  Real* bias(const Panel& panel) const {
    return panel.data + taps_ * depth_ * panel.vectors * kLanes<Real>;
  }

  std::vector<Panel> panels;

 private:
  static constexpr int64_t kChannelsAtOnce = 16;

  void pack(const Panel& panel, int64_t c, Real* turned) const {
    const View& weight = job_.weight;
    const int64_t width = panel.vectors * kLanes<Real>;
    const int64_t channels = smaller(kChannelsAtOnce, depth_ - c);
    if (panel.outputs < width) std::fill_n(turned, channels * taps_ * width, 0);
    copy_matrix({weight.at(panel.first_output, c), weight.dtype, 1, weight.batch_stride},
                matrix(turned, width, 1), channels * taps_, panel.outputs);
    for (int64_t i = 0; i < channels; ++i) {
      for (int64_t t = 0; t < taps_; ++t, turned += width) {
        Real* target = panel.data + (t * depth_ + c + i) * width;
        for (int64_t o = 0; o < width; o += kLanes<Real>) store(target + o, load(turned + o));
      }
    }
    if (c > 0) return;
    std::fill_n(bias(panel), width, 0);
    if (!job_.bias.data) return;
    copy_matrix(channels_by_x(job_.bias, 0, panel.first_output, 0), matrix(bias(panel), 1, 0),
                panel.outputs, 1);
  }

  const DeformConv& job_;
  const int64_t taps_, depth_, groups_, outputs_;  // `depth_` and `outputs_` are of a group
  const Scratch<Real> data_;
};

// Enough to repay reading the filter, and an equal number of tiles for each thread.
int64_t rows_of_a_tile(const DeformConv& job) {
  constexpr int64_t kMostRows = 96, kMostSamples = 1 << 17;
  const int64_t rows = job.samples.rows(), fitting = kMostSamples / job.samples.sums.channels;
  const int64_t tiles = ceil_div(rows, std::clamp(fitting, kMostRows / 2, kMostRows));
  const int64_t shared = round_up(tiles, ceil_div(thread_count(), job.output.batch));
  return round_up(ceil_div(rows, shared), kWideRows);
}

// Vectors run over outputs, for which the filter is packed.
template <class Real>
void across_outputs(const DeformConv& job) {
  const SampleSums& samples = job.samples;
  const int64_t most_rows = rows_of_a_tile(job), tiles = ceil_div(samples.rows(), most_rows);
  const int64_t taps = samples.taps(), channels = samples.group_channels();
  // The odd line keeps the rows of a block out of each other's cache sets.
  constexpr int64_t kLine = kCacheLine / sizeof(Real), kSumsRow = kMostVectors * kLanes<Real>;
  const int64_t pitch = round_up(samples.image.channels, 2 * kLine) + kLine;
  const PackedFilter<Real> filter(job, most_rows, most_rows * pitch);
  const int64_t depth = job.weight.channels;
  const int64_t cost = most_rows * (job.weight.elements() / 8 + samples.sums.channels);

  with_interleaved_images(samples.image, [&](const View& images, int64_t first_item) {
    parallel_for(images.batch * tiles, cost, [&](int64_t first, int64_t last) {
      SumsTile<Real> tile(samples, most_rows);
      const Scratch<Real> columns(taps * most_rows * pitch), sums(most_rows * kSumsRow);
      for (int64_t task = first; task < last; ++task) {
        const int64_t n = task / tiles, first_row = task % tiles * most_rows;
        const int64_t rows = smaller(most_rows, samples.rows() - first_row);
        for (int64_t set = 0; set < samples.places.channels; ++set) {
          const int64_t c = set / taps * channels;
          tile.plan(first_item + n, set, first_row, rows);
          tile.sum(channels_from<Real>(images, n, c), channels,
                   {columns.get() + set % taps * most_rows * pitch + c, pitch});
        }
        for (const auto& panel : filter.panels) {
          Product<Real> product{
              columns.get() + panel.group * depth, pitch,      1,        panel.data,
              panel.vectors * kLanes<Real>,        sums.get(), kSumsRow, depth};
          product.terms = panel.terms.data(), product.term_count = taps;
          product.column_bias = filter.bias(panel);
          multiply(product, rows, panel.vectors);
          copy_matrix(matrix(sums.get(), 1, kSumsRow),
                      channels_by_x(job.output, first_item + n, panel.first_output, first_row),
                      panel.outputs, rows);
        }
      }
    });
  });
}

// Vectors run over pixels, for which the samples are transposed. The filter is used as it lies.
template <class Real>
class PixelTile {
 public:
  static constexpr int64_t kMostPixels = kMostVectors * kLanes<Real>, kChannelsAtOnce = 32;

  explicit PixelTile(const DeformConv& job)
      : job_(job),
        taps_(job.samples.taps()),
        tiles_(taps_),
        samples_(kMostPixels * kChannelsAtOnce),
        columns_(kChannelsAtOnce * taps_ * kMostPixels),
        sums_(job.weight.batch * kMostPixels) {
    for (auto& tile : tiles_) tile.emplace(job.samples, kMostPixels);
    std::fill_n(columns_.get(), kChannelsAtOnce * taps_ * kMostPixels, 0);
  }

  // For the outputs [first, last) of some pixels of item n, which is `image`.
  void convolve(Interleaved<Real> image, int64_t n, int64_t first_pixel, int64_t pixels,
                int64_t first, int64_t last) {
    const int64_t depth = job_.weight.channels, shared = job_.samples.group_channels();
    const int64_t outputs = job_.weight.batch / (job_.samples.image.channels / depth);
    const int64_t begin = first / outputs * depth, end = ceil_div(last, outputs) * depth;
    for (int64_t o = first; o < last; ++o) {
      const View& bias = job_.bias;
      std::fill_n(sums_.get() + o * kMostPixels, kMostPixels,
                  bias.data ? load_any<Real>(bias.at(0, o), bias.dtype, 0) : 0);
    }
    for (int64_t c = begin, next; c < end; c = next) {
      next = std::min({c + kChannelsAtOnce, (c / shared + 1) * shared, end});
      for (int64_t t = 0; t < taps_; ++t) {
        if (c == begin || c % shared == 0)
          tiles_[t]->plan(n, c / shared * taps_ + t, first_pixel, pixels);
        tiles_[t]->sum({image.data + c, image.stride}, next - c, {samples_.get(), next - c});
        copy_matrix(matrix(samples_.get(), 1, next - c),
                    matrix(columns_.get() + t * kMostPixels, taps_ * kMostPixels, 1), next - c,
                    pixels);
      }
      for (int64_t group = c / depth; group * depth < next; ++group) {
        const int64_t from = larger(c, group * depth), to = smaller(next, (group + 1) * depth);
        const int64_t o = larger(first, group * outputs);
        Product<Real> product{static_cast<Real*>(job_.weight.at(o, from - group * depth)),
                              job_.weight.batch_stride,
                              1,
                              columns_.get() + (from - c) * taps_ * kMostPixels,
                              kMostPixels,
                              sums_.get() + o * kMostPixels,
                              kMostPixels,
                              (to - from) * taps_};
        product.adds = true;
        multiply(product, smaller(last, (group + 1) * outputs) - o, ceil_div(pixels, kLanes<Real>));
      }
    }
    copy_matrix(matrix(sums_.get() + first * kMostPixels, kMostPixels, 1),
                channels_by_x(job_.output, n, first, first_pixel), last - first, pixels);
  }

 private:
  const DeformConv& job_;
  const int64_t taps_;
  std::vector<std::optional<SumsTile<Real>>> tiles_;  // a plan for each tap
  const Scratch<Real> samples_, columns_, sums_;
};

template <class Real>
void across_pixels(const DeformConv& job) {
  const int64_t pixels = job.samples.rows(), outputs = job.weight.batch;
  const int64_t vectors = ceil_div(pixels, kLanes<Real>), tiles = ceil_div(vectors, kMostVectors);
  with_interleaved_images(job.samples.image, [&](const View& images, int64_t first_item) {
    // Few tiles are shared by outputs, and each thread then samples all of them.
    const int64_t all_tiles = images.batch * tiles;
    const int64_t parts =
        all_tiles < 4 * thread_count() ? smaller<int64_t>(thread_count(), outputs) : 1;
    const int64_t cost = pixels / tiles * (job.weight.elements() / 8 + job.samples.sums.channels);
    parallel_for(parts * all_tiles, cost / parts, [&](int64_t first, int64_t last) {
      PixelTile<Real> tile(job);
      for (int64_t task = first; task < last; ++task) {
        const int64_t part = task / all_tiles, n = task % all_tiles / tiles, i = task % tiles;
        const int64_t from = vectors * i / tiles * kLanes<Real>;
        const int64_t to = smaller(vectors * (i + 1) / tiles * kLanes<Real>, pixels);
        tile.convolve(channels_from<Real>(images, n, 0), first_item + n, from, to - from,
                      outputs * part / parts, outputs * (part + 1) / parts);
      }
    });
  });
}

template <class Real>
void convolve(const DeformConv& job) {
  // In multiply-adds for each channel and tap of a group.
  constexpr double kPacking = 64, kTransposing = 10;
  const int64_t groups = job.samples.image.channels / job.weight.channels;
  const int64_t outputs = job.weight.batch / groups, pixels = job.samples.rows();
  const double items = job.output.batch;
  const Path<void (*)(const DeformConv&)> paths[] = {
      {"outputs", across_outputs<Real>, true,
       (items * pixels + kPacking) * round_up(outputs, kLanes<Real>)},
      {"pixels", across_pixels<Real>, job.weight.dtype == kDtypeOf<Real>,
       items * round_up(pixels, kLanes<Real>) * (outputs + kTransposing)}};
  choose("deform_conv.vectors", paths)(job);
}

}  // namespace

bool deform_conv(const DeformConv& job, Runtime&) {
  job.output.dtype == Dtype::Double ? convolve<double>(job) : convolve<float>(job);
  return true;
}

}  // namespace torch_phi::PHI_TARGET
