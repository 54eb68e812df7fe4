// The ways in which a thread reads and writes tensors.
#pragma once

#include <cstring>

#include "cuda/indexing.h"

namespace torch_phi::PHI_TARGET {

constexpr int kPackBytes = 16;

// base + offset, in global memory. Left to itself, the compiler widens each term of an offset and
// adds them up in 64 bits, at every access.
template <class T, class Index>
PHI_DEVICE T* at(T* base, Index offset) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Index) == 4) {
    T* address;
    asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(offset), "n"(sizeof(T)), "l"(base));
    __builtin_assume(__isGlobal(address));
    return address;
  }
#endif
  return base + offset;
}

// Neighbouring elements, which one instruction moves if they fit in 16 bytes.
template <class T, int Width>
struct Pack {
  T element[Width];
};

template <class T>
constexpr int kPackWidth = kPackBytes / sizeof(T);

template <size_t Bytes>
using Word = std::conditional_t<
    Bytes >= 16, uint4,
    std::conditional_t<Bytes == 8, uint2,
                       std::conditional_t<Bytes == 4, uint32_t,
                                          std::conditional_t<Bytes == 2, uint16_t, uint8_t>>>>;

// These take global memory that is aligned to the pack's size, or to 16 bytes. The compiler would
// split a plain copy into its elements.
template <int Width, class T>
PHI_DEVICE Pack<T, Width> load_pack(const T* address) {
  Pack<T, Width> pack;
  Word<sizeof pack> words[sizeof pack / sizeof(Word<sizeof pack>)];
  PHI_UNROLL
  for (size_t i = 0; i < sizeof words / sizeof *words; ++i) {
    words[i] = __ldg(reinterpret_cast<const Word<sizeof pack>*>(address) + i);
  }
  memcpy(static_cast<void*>(&pack), words, sizeof pack);
  return pack;
}

template <class T, int Width>
PHI_DEVICE void store_pack(T* address, const Pack<T, Width>& pack) {
  Word<sizeof pack> words[sizeof pack / sizeof(Word<sizeof pack>)];
  memcpy(words, &pack, sizeof pack);
  PHI_UNROLL
  for (size_t i = 0; i < sizeof words / sizeof *words; ++i) {
    __stwb(reinterpret_cast<Word<sizeof pack>*>(address) + i, words[i]);
  }
}

// The same from shared memory, 16 bytes or more.
template <int Width, class T>
PHI_DEVICE Pack<T, Width> load_shared(const T* address) {
  Pack<T, Width> pack;
  uint4 words[sizeof pack / sizeof(uint4)];
  PHI_UNROLL
  for (size_t i = 0; i < sizeof words / sizeof *words; ++i) {
    words[i] = reinterpret_cast<const uint4*>(address)[i];
  }
  memcpy(&pack, words, sizeof pack);
  return pack;
}

// A float32 of this size has a last place of 1, so adding it rounds, and leaves the integer in the
// low bits. A GPU's own conversions of small integers run at an eighth of the speed.
constexpr float kIntegerCarrier = 0x1.8p23f;
constexpr int32_t kIntegerCarrierBits = 0x4b400000;

template <class Real, class T>
PHI_DEVICE Real to_real(T x) {
  if constexpr (std::is_integral_v<T> && std::is_same_v<Real, float>) {
    return __int_as_float(kIntegerCarrierBits + x) - kIntegerCarrier;
  } else {
    return widen<Real>(x);
  }
}

template <class T, class Real>
PHI_DEVICE T to_element(Real x) {
  if constexpr (std::is_integral_v<T> && std::is_same_v<Real, float>) {
    return static_cast<T>(__float_as_int(clamp(x, kLowest<T>, kHighest<T>) + kIntegerCarrier));
  } else {
    return narrow<T>(x);
  }
}

template <class T, class Real, int Width>
PHI_DEVICE void load_reals(const T* address, Real (&values)[Width]) {
  const Pack<T, Width> pack = load_pack<Width>(address);
  PHI_UNROLL
  for (int i = 0; i < Width; ++i) values[i] = to_real<Real>(pack.element[i]);
}

template <class T, class Real, int Width>
PHI_DEVICE void store_reals(T* address, const Real (&values)[Width]) {
  Pack<T, Width> pack;
  PHI_UNROLL
  for (int i = 0; i < Width; ++i) pack.element[i] = to_element<T>(values[i]);
  store_pack(address, pack);
}

// Element types that are known only at run time.
struct AnyBlendable;
struct AnyFloating;
struct AnyButDouble;

template <class T>
constexpr bool kIsAnyType = std::is_same_v<T, AnyBlendable> || std::is_same_v<T, AnyFloating> ||
                            std::is_same_v<T, AnyButDouble>;

template <class T>
struct Pointer {
  void* address;
  Dtype dtype;

  Pointer() = default;
  Pointer(const View& view) : address(view.data), dtype(view.dtype) {}

  // Calls `visitor` with a plain pointer.
  template <class Visitor>
  PHI_DEVICE auto visit(Visitor visitor) const {
    const auto typed = [&](auto* type) { return visitor(static_cast<decltype(type)>(address)); };
    if constexpr (std::is_same_v<T, AnyBlendable>) {
      return visit_blendable(dtype, typed);
    } else if constexpr (std::is_same_v<T, AnyFloating>) {
      return visit_floating(dtype, typed);
    } else if constexpr (std::is_same_v<T, AnyButDouble>) {
      visit_blendable(dtype, [&](auto* type) {
        if constexpr (!std::is_same_v<decltype(type), double*>) typed(type);
      });
    } else {
      return typed(static_cast<T*>(nullptr));
    }
  }

  template <class Real, class Index>
  PHI_DEVICE Real read(Index offset) const {
    return visit([&](auto* data) { return to_real<Real>(*at(data, offset)); });
  }

  template <class Real, class Index>
  PHI_DEVICE void write(Index offset, Real value) const {
    visit([&](auto* data) { *at(data, offset) = to_element<Pointee<decltype(data)>>(value); });
  }
};

// A View for device code. Index must hold all its offsets.
template <class T, class Index>
struct Array : Pointer<T> {
  Index batch_stride, channels, channel_stride, stride[kMaxRank];

  Array(const View& view)
      : Pointer<T>(view),
        batch_stride(view.batch_stride),
        channels(view.channels),
        channel_stride(view.channel_stride),
        stride{Index(view.stride[0]), Index(view.stride[1]), Index(view.stride[2])} {}

  PHI_DEVICE Index plane(Index n, Index channel) const {
    return n * batch_stride + channel * channel_stride;
  }
};

// Counted in floating point, since an expanded tensor may have more elements than 64 bits hold.
inline bool suits_32_bits(const View& view) {
  const double elements = 1.0 * view.batch * view.channels * view.pixels();
  return larger<double>(view.reach(), elements) <= kMost32Bit;
}

// Whether packs of `width` elements, a power of two, are aligned. `strides` is the bitwise or of
// all that must be multiples of it.
inline bool is_aligned(const View& view, int width, int64_t strides) {
  const int bytes = smaller(width * view.element_bytes, kPackBytes);
  return strides % width == 0 && reinterpret_cast<uintptr_t>(view.data) % bytes == 0;
}

// Whether every pixel of the view is a whole number of aligned packs.
inline bool is_packed(const View& view) {
  const int64_t strides = view.batch_stride | view.stride[0] | view.stride[1] | view.stride[2];
  return view.channel_stride == 1 &&
         is_aligned(view, kPackBytes / view.element_bytes, view.channels | strides);
}

// A packed view whose elements are the packs, for kernels that only copy.
inline View as_packs(View view) {
  const int width = kPackBytes / view.element_bytes;
  view.element_bytes = kPackBytes;
  view.channels /= width;
  view.batch_stride /= width;
  for (int64_t& stride : view.stride) stride /= width;
  return view;
}

// Calls `visitor` with a null pointer to a word of that size.
template <class Visitor>
PHI_DEVICE void visit_word(int bytes, Visitor visitor) {
  if (bytes == 4) return visitor(static_cast<Word<4>*>(nullptr));
  if (bytes == 2) return visitor(static_cast<Word<2>*>(nullptr));
  if (bytes == 16) return visitor(static_cast<Word<16>*>(nullptr));
  if (bytes == 1) return visitor(static_cast<Word<1>*>(nullptr));
  visitor(static_cast<Word<8>*>(nullptr));
}

}  // namespace torch_phi::PHI_TARGET
