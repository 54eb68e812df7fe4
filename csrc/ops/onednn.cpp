#include "ops/onednn.h"

#include "core/resize_table.h"
#include "ops/outputs.h"

#ifdef PHI_WITH_ONEDNN
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <set>
#endif

namespace torch_phi::onednn {
namespace {

template <class... Reason>
void require(bool condition, const Reason&... reason) {
  TORCH_CHECK(condition, "torch_phi: backend='onednn' cannot run this call: ", reason...);
}

}  // namespace

#ifdef PHI_WITH_ONEDNN

namespace {

using dnnl::memory;

// float64 must never get through: oneDNN 3.2 accepts it, and corrupts its own cache.
memory::data_type type_of(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  if (type == at::kFloat) return memory::data_type::f32;
  if (type == at::kByte) return memory::data_type::u8;
  if (type == at::kChar) return memory::data_type::s8;
  require(type == at::kBFloat16, "it takes float32, bfloat16, int8 or uint8, but got ", type);
  return memory::data_type::bf16;
}

// oneDNN's own formula, which is exact until the lengths outgrow float32.
bool picks_same_pixels(const ResizeAxis& axis) {
  for (int64_t j = 0; j < axis.out; ++j) {
    const float position = (j + 0.5f) * axis.in / axis.out - 0.5f;
    if (std::lround(position) != PHI_TARGET::nearest_pixel(axis, j)) return false;
  }
  return true;
}

// Returns whether the job is linear rather than nearest.
bool require_half_pixel(const Resize& job) {
  bool linear = false;
  for (const ResizeAxis& axis : job.axis) {
    require(!axis.antialias, "it has no antialias");
    if (axis.filter == ResizeFilter::Nearest) {
      require(picks_same_pixels(axis), "from ", axis.in, " to ", axis.out,
              " pixels, its nearest filter picks other pixels than this mode does");
      continue;
    }
    require(axis.filter == ResizeFilter::Linear, "mode must be a linear or nearest one");
    require(axis.alignment == Alignment::Centres || axis.alignment == Alignment::ExactCentres,
            "it has only half-pixel centres, so no align_corners=True or align_mode=1");
    require(std::abs(axis.ratio * axis.out - axis.in) < 1e-9 * axis.in,
            "it takes its ratio from the lengths, ", axis.in, " and ", axis.out,
            ", and scale_factor gives another; pass size or recompute_scale_factor=True");
    linear = true;
  }
  return linear;
}

memory wrap(const at::Tensor& dense, bool channels_last, const dnnl::engine& engine) {
  using Tag = memory::format_tag;
  constexpr Tag kTags[2][3] = {{Tag::ncw, Tag::nchw, Tag::ncdhw},
                               {Tag::nwc, Tag::nhwc, Tag::ndhwc}};
  const memory::desc layout(dense.sizes().vec(), type_of(dense),
                            kTags[channels_last][dense.dim() - 3]);
  return {layout, engine, const_cast<void*>(dense.const_data_ptr())};
}

// oneDNN keeps a thousand primitives, and its fastest planar one holds indices and weights for
// every output pixel. So that one is used only until those have taken their share of memory.
bool may_keep_pixel_tables(const Resize& job) {
  constexpr int64_t kMostBytes = 256 << 20, kBytesPerPixel = 64;
  if (job.channels_last && job.input.channels > 1) return true;
  static std::mutex mutex;
  static std::set<std::array<int64_t, 9>> kept;
  static int64_t bytes = 0;
  const View &in = job.input, &out = job.output;
  const std::array<int64_t, 9> shape{in.batch,   in.channels, int(in.dtype), in.size[0], in.size[1],
                                     in.size[2], out.size[0], out.size[1],   out.size[2]};
  const std::lock_guard lock(mutex);
  if (kept.count(shape)) return true;
  if (bytes + out.pixels() * kBytesPerPixel > kMostBytes) return false;
  bytes += out.pixels() * kBytesPerPixel;
  kept.insert(shape);
  return true;
}

}  // namespace

std::string status() {
  const dnnl_version_t* version = dnnl_version();
  return c10::str("oneDNN ", version->major, ".", version->minor, ".", version->patch);
}

void resize(const Resize& job, const at::Tensor& input, const at::Tensor& out) {
  require(input.is_cpu(), "it needs CPU tensors, but got one on ", input.device());
  require(std::max(input.numel(), out.numel()) * input.element_size() <= INT32_MAX,
          "its kernels take tensors of less than 2 GiB");
  const bool linear = require_half_pixel(job);
  const bool is_dense = (job.channels_last ? input.movedim(1, -1) : input).is_contiguous();
  const at::Tensor dense =
      is_dense ? input : allocate_like(input, input.sym_sizes(), job.channels_last).copy_(input);

  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const memory source = wrap(dense, job.channels_last, engine);
  const memory target = wrap(out, job.channels_last, engine);
  dnnl::resampling_forward::primitive_desc plan(
      engine, dnnl::prop_kind::forward_inference,
      linear ? dnnl::algorithm::resampling_linear : dnnl::algorithm::resampling_nearest,
      source.get_desc(), target.get_desc(), {}, /*allow_empty=*/true);
  require(static_cast<bool>(plan), "it has no kernel for ", input.scalar_type(), " on this CPU");
  if (linear && !may_keep_pixel_tables(job)) plan.next_impl();
  dnnl::stream stream(engine);
  dnnl::resampling_forward(plan).execute(stream, {{DNNL_ARG_SRC, source}, {DNNL_ARG_DST, target}});
  stream.wait();
}

#else

std::string status() {
  return "built without oneDNN";
}

void resize(const Resize&, const at::Tensor&, const at::Tensor&) {
  require(false, "torch_phi was ", status(), ", which pip brings on x86-64 Linux only");
}

#endif

}  // namespace torch_phi::onednn
