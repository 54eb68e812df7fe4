// Chooses the launches of the sampler's backward.
#include "cuda/sampling/backward.h"
#include "cuda/sampling/layouts.h"
#include "cuda/sampling/point_source.h"
#include "kernels/entry_points.h"
#include "kernels/paths.h"

namespace torch_phi::PHI_TARGET {
namespace {

void launch_best(const BackwardJob& job, Runtime& runtime) {
  if (!typed_backward(job, runtime)) untyped_backward(job, runtime);
}

// Coordinates that a batch shares would leave a thread all its images. So parts of the batch each
// get a gradient of their own, and those are added up as the resizer adds the copies of a pixel.
void run(BackwardJob job, Runtime& runtime) {
  const View &values = job.sampling.values, whole = job.coords;
  const int64_t parts = smaller(values.batch, ceil_div(kEnoughThreads, values.size[0]));
  if (!job.wants_coords() || whole.batch > 1 || parts == 1) return launch_best(job, runtime);
  const int64_t length = whole.elements();
  const Dtype real = job.sampling.double_precision ? Dtype::Double : Dtype::Float;
  const View total{whole.data, whole.dtype, whole.element_bytes, 1,        0,
                   1,          0,           {length, 1, 1},      {1, 0, 0}};
  View rows = total;
  rows.size[1] = parts;
  rows = allocate_like(rows, real, /*channels_last=*/false, runtime);
  job.coords.data = rows.data, job.coords.dtype = real,
  job.coords.element_bytes = rows.element_bytes;
  job.coords.batch = parts, job.coords.batch_stride = length;
  launch_best(job, runtime);
  resize({{copied_axis(length), repeated_axis(1, parts), copied_axis(1)},
          /*transposed=*/true,
          false,
          rows,
          total},
         runtime);
}

// A gradient without data is not wanted.
void backward(Sampling job, const SamplingGradients& gradients, Runtime& runtime) {
  const bool wants_image = gradients.image.data, wants_coords = gradients.coords.data;
  const Sampling scattering = onto_image(job, wants_image ? gradients.image : job.image);
  job.double_precision = needs_double(job) || needs_double(scattering);
  const bool in_fixed_point = wants_image && needs_fixed_point(scattering, runtime);
  const bool interleaved =
      !in_fixed_point && interleaves(scattering, "cuda.sample_backward.layout");
  if (wants_image) {
    const bool can_own = !in_fixed_point && !job.double_precision && owned_parts_apply(scattering);
    const bool pays = !interleaved && owned_parts_pay(scattering, wants_coords);
    const Path<bool> paths[] = {{"atomics", false, true, 1},
                                {"owned_parts", true, can_own, pays ? 0.0 : 2.0}};
    if (choose("cuda.sample_backward.sums", paths)) {
      scatter_into_owned_parts(scattering, runtime);
      if (wants_coords) run({job, {}, gradients.coords}, runtime);
      return;
    }
  }
  const bool reads_image = wants_coords && job.rule.filter != Filter::Nearest;
  if (interleaved && reads_image && interleaves(job, "cuda.sample_backward.layout")) {
    job.image = channels_last_copy(job.image, runtime);
  }
  if (!wants_image) return run({job, {}, gradients.coords}, runtime);
  const Dtype real = job.double_precision ? Dtype::Double : Dtype::Float;
  const ImageSums sums = start_sums(scattering, real, interleaved && real == Dtype::Float, runtime);
  run({job, sums, gradients.coords}, runtime);
  finish_sums(sums, gradients.image, runtime);
}

}  // namespace

void scatter(const Sampling& job, Runtime& runtime) {
  backward(job, {job.image, {}}, runtime);
}

void coords_gradient(const Sampling& job, const View& gradient, Runtime& runtime) {
  backward(job, {{}, gradient}, runtime);
}

void sample_backward(const Sampling& job, const SamplingGradients& gradients, Runtime& runtime) {
  backward(job, gradients, runtime);
}

}  // namespace torch_phi::PHI_TARGET
