// A planar image with many channels is sampled faster from a channels-last copy, where a tap is one
// vector load for many channels.
#pragma once

#include <c10/util/FunctionRef.h>

#include "kernels/kernels.h"

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

constexpr int kFewestCopiedChannels = 8;

// How many channels of one image the largest copy holds.
int64_t most_copied_channels(const View& image);

// The job for at most `count` channels from c.
inline Sampling some_channels(Sampling job, int64_t c, int64_t count) {
  for (View* view : {&job.image, &job.values}) {
    view->data = view->at(0, c);
    view->channels = smaller(count, view->channels - c);
  }
  return job;
}

// Calls body(part, n) for parts of the job that start at batch item n. If the copy stays small, a
// part's image is a channels-last copy. Otherwise the job is passed whole.
void with_channels_last_copy(const Sampling& job, bool keep_batch_whole,
                             c10::function_ref<void(const Sampling&, int64_t)> body);

inline bool has_adjacent_channels(const View& view) {
  return view.channel_stride == 1 || view.channels == 1;
}

// Calls body(images, n) for the images from batch item n on, as float32 or float64 with adjacent
// channels. If they are not so already, a few are copied at a time.
void with_interleaved_images(const View& image, c10::function_ref<void(const View&, int64_t)> body);

}  // namespace torch_phi::PHI_TARGET
