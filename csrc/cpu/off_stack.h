// Working space that is too large for the stack, of which a thread may have as little as 128 KB.
#pragma once

#include <memory>
#include <new>
#include <type_traits>

#include "core/lanes.h"

namespace torch_phi::PHI_TARGET {

template <class T>
void* this_threads_room() {
  struct Room {
    alignas(T) char bytes[sizeof(T)];
  };
  thread_local const std::unique_ptr<Room> room(new Room);
  return room->bytes;
}

// A new T, in place of the last one that this thread made. Its arrays are left uninitialised.
template <class T, class... Arguments>
T& off_stack(const Arguments&... arguments) {
  static_assert(std::is_trivially_destructible_v<T>);
  if constexpr (sizeof...(Arguments) == 0) {
    return *new (this_threads_room<T>()) T;
  } else {
    return *new (this_threads_room<T>()) T(arguments...);
  }
}

}  // namespace torch_phi::PHI_TARGET
