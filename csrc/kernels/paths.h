// How an engine chooses. Each of its steps has a table of named paths, and takes the cheapest one
// that applies. Tests can see which that was, and force another.
#pragma once

#include <cstddef>

#include "kernels/kernels.h"

namespace torch_phi {

template <class Choice>
struct Path {
  const char* name;
  Choice choice;
  bool applies;  // whether it gives the right result for this job
  double cost;   // in any unit that the step's paths share
};

namespace watched_paths {

PHI_EXPORT bool is_on();
PHI_EXPORT bool is_forced(const char* step, const char* name);
PHI_EXPORT void note(const char* step, const char* name);

}  // namespace watched_paths

// Static, so that each build of the kernels has a copy in its own instructions.
template <class Choice, size_t N>
static Choice choose(const char* step, const Path<Choice> (&paths)[N]) {
  const Path<Choice>* best = nullptr;
  for (const Path<Choice>& path : paths) {
    if (path.applies && (best == nullptr || path.cost < best->cost)) best = &path;
  }
  if (watched_paths::is_on()) {
    for (const Path<Choice>& path : paths) {
      if (path.applies && watched_paths::is_forced(step, path.name)) best = &path;
    }
    watched_paths::note(step, best->name);
  }
  return best->choice;
}

}  // namespace torch_phi
