// The sums of a SampleSums whose places are boxes.
#pragma once

#include "kernels/kernels.h"

namespace torch_phi::PHI_TARGET {

void sum_boxes(const SampleSums& job);

// Its transpose. `gradient` holds zeros.
void scatter_boxes(const SampleSums& job, const View& gradient);

}  // namespace torch_phi::PHI_TARGET
