// Transposes, and loads from scattered addresses, on vectors of any width.
#pragma once

#include "cpu/simd/simd.h"

namespace torch_phi::PHI_TARGET {

// Interleaves the lower halves of each block of a and b, or with `Upper` 1 the upper ones.
template <int Upper, class V>
PHI_INLINE V zip_in_blocks(V a, V b) {
  constexpr int kCount = kLanesOf<V>, kPerBlock = kCount / kBlocks;
  return shuffle<kCount>(a, b, [](int i) {
    return i / kPerBlock * kPerBlock + Upper * kPerBlock / 2 + i % kPerBlock / 2 + i % 2 * kCount;
  });
}

// Each block gets the even lanes of that block of a and then of b, or with `Parity` 1 the odd ones.
template <int Parity>
PHI_INLINE Floats unzip_in_blocks(Floats a, Floats b) {
  return shuffle<kLanes<float>>(
      a, b, [](int i) { return i / 4 * 4 + i % 2 * 2 + Parity + i / 2 % 2 * kLanes<float>; });
}

template <int I>
PHI_INLINE Floats broadcast_in_blocks(Floats x) {
  return shuffle<kLanes<float>>(x, x, [](int i) { return i / kBlockLanes * kBlockLanes + I; });
}

// Transposes the square that each block of four vectors forms.
PHI_INLINE void transpose_blocks(Floats* v) {
  const auto a = Doubles(zip_in_blocks<0>(v[0], v[1])), b = Doubles(zip_in_blocks<1>(v[0], v[1]));
  const auto c = Doubles(zip_in_blocks<0>(v[2], v[3])), d = Doubles(zip_in_blocks<1>(v[2], v[3]));
  v[0] = Floats(zip_in_blocks<0>(a, c));
  v[1] = Floats(zip_in_blocks<1>(a, c));
  v[2] = Floats(zip_in_blocks<0>(b, d));
  v[3] = Floats(zip_in_blocks<1>(b, d));
}

// The same for bytes. Interleaving vector i with vector i + 8, four times over, rotates the bits of
// (row, column) into (column, row).
PHI_INLINE void transpose_blocks(Bytes (&v)[kBlockBytes]) {
  PHI_UNROLL
  for (int stage = 0; stage < 4; ++stage) {
    Bytes next[kBlockBytes];
    PHI_UNROLL
    for (int i = 0; i < kBlockBytes / 2; ++i) {
      next[2 * i] = zip_in_blocks<0>(v[i], v[i + kBlockBytes / 2]);
      next[2 * i + 1] = zip_in_blocks<1>(v[i], v[i + kBlockBytes / 2]);
    }
    PHI_UNROLL
    for (int i = 0; i < kBlockBytes; ++i) v[i] = next[i];
  }
}

// Block b comes from address(b).
template <class Address>
PHI_INLINE Words load_blocks(Address address) {
  return isa::load_pieces<kBlockBytes, kBlocks>(address);
}

// Table t, for `isa::lookup_bytes`, comes from address(t).
template <class Address>
PHI_INLINE Bytes load_tables(Address address) {
  return Bytes(isa::load_pieces<kTableBytes, kTables>(address));
}

// Lane i of words[w] is the w-th 32 bits at address(i).
template <int Count, class Address>
PHI_INLINE void gather_words(Address address, Floats* words) {
  if constexpr (Count == 1) {
    words[0] = Floats(isa::load_pieces<4, kLanes<float>>(address));
  } else if constexpr (Count == 2) {
    const auto pairs = [&](int first) PHI_LAMBDA {
      return Floats(isa::load_pieces<8, kLanes<double>>(
          [&](int i) PHI_LAMBDA { return address(i / 2 * kBlockLanes + first + i % 2); }));
    };
    const Floats a = pairs(0), b = pairs(2);
    words[0] = unzip_in_blocks<0>(a, b);
    words[1] = unzip_in_blocks<1>(a, b);
  } else {
    static_assert(Count == kBlockLanes);
    PHI_UNROLL
    for (int i = 0; i < Count; ++i) {
      words[i] = Floats(load_blocks([&](int b) PHI_LAMBDA { return address(b * Count + i); }));
    }
    transpose_blocks(words);
  }
}

// The i-th element of type T in each 32-bit lane, widened.
template <class T>
PHI_INLINE Floats unpack(Floats word, int i) {
  constexpr int kBits = 8 * sizeof(T);
  if constexpr (std::is_same_v<T, float>) {
    return word;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return Floats(i == 0 ? Words(word) << 16 : Words(word) & 0xffff0000);
  } else if constexpr (std::is_same_v<T, Half>) {
    return isa::from_halves(isa::saturate<uint16_t>(Ints(Words(word) >> kBits * i & 0xffff)));
  } else if constexpr (std::is_signed_v<T>) {
    return to_floats(Ints(Words(word) << (32 - kBits * (i + 1))) >> (32 - kBits));
  } else {
    return to_floats(Ints(Words(word) >> kBits * i & kHighest<T>));
  }
}

// Lane i of values[k] is address(i)[k], widened. Reads nothing else.
template <int K, class T, class Address>
PHI_INLINE void gather(Address address, Vec<SumFor<T>>* values) {
  constexpr int kBytes = K * sizeof(T);
  if constexpr (sizeof(T) > 4) {
    PHI_UNROLL
    for (int k = 0; k < K; ++k) {
      values[k] = from_lanes<T>([&](int i) PHI_LAMBDA { return address(i)[k]; });
    }
  } else {
    constexpr int kPerWord = 4 / sizeof(T);
    Floats words[ceil_div(kBytes, 4)];
    if constexpr (kBytes >= 4) {
      gather_words<kBytes / 4>(address, words);
    } else {
      using Bits = std::conditional_t<kBytes == 1, uint8_t, uint16_t>;
      words[0] = Floats(isa::widen<uint16_t>(from_lanes<uint16_t, kVectorBytes / 2>(
          [&](int i) PHI_LAMBDA { return load_bits<Bits>(address(i)); })));
    }
    PHI_UNROLL
    for (int k = 0; k < K; ++k) values[k] = unpack<T>(words[k / kPerWord], k % kPerWord);
  }
}

// Block b holds the four elements at address(b), widened.
template <class T, class Address>
PHI_INLINE Floats load_pixels(Address address) {
  const auto pixels = isa::load_pieces<kBlockLanes * sizeof(T), kBlocks>(address);
  return load(reinterpret_cast<const T*>(&pixels));
}

// The inverse, for all the blocks of four vectors: block b of pixels[i] goes to address(4b + i).
// They are stored in that order.
template <class T, class Address>
PHI_INLINE void store_pixels(Address address, const Floats (&pixels)[kBlockLanes]) {
  if constexpr (std::is_same_v<T, float>) {
    unroll<kLanes<float>>([&](auto p) PHI_LAMBDA {
      constexpr int kP = decltype(p)::value;
      store_bits(address(kP), part_of<kBlockBytes, kP / kBlockLanes>(pixels[kP % kBlockLanes]));
    });
  } else {
    T narrowed[kBlockLanes][kBlocks][kBlockLanes];
    PHI_UNROLL
    for (int i = 0; i < kBlockLanes; ++i) store(&narrowed[i][0][0], pixels[i]);
    PHI_UNROLL
    for (int p = 0; p < kLanes<float>; ++p) {
      std::memcpy(address(p), narrowed[p % kBlockLanes][p / kBlockLanes], kBlockLanes * sizeof(T));
    }
  }
}

// Stores `Size` bytes of each block, with no gaps between them. The i-th is its byte order(i).
template <int Size, class Order>
PHI_INLINE void store_from_blocks(uint8_t* target, Bytes x, Order order) {
  constexpr int kTableSize = kTableBytes / kBlockBytes * Size;
  const auto index = from_lanes<uint8_t>([&](int lane) PHI_LAMBDA {
    const int i = lane % kTableBytes % kTableSize;
    return i / Size * kBlockBytes + order(i % Size);
  });
  const Bytes packed = isa::lookup_bytes(x, index);
  unroll<kTables>([&](auto t) PHI_LAMBDA {
    const auto table = part_of<kTableBytes, decltype(t)::value>(Words(packed));
    uint8_t* place = target + t * kTableSize;
    // In pieces whose sizes are powers of two.
    constexpr int kFirst = kTableSize % 3 == 0 ? kTableSize / 3 * 2 : kTableSize;
    store_bits(place, part_of<kFirst, 0>(table));
    if constexpr (kFirst < kTableSize) store_bits(place + kFirst, part_of<kFirst / 2, 2>(table));
  });
}

// The lanes of four vectors, in order, saturated to bytes.
PHI_INLINE Bytes pack_to_bytes(const Ints (&v)[4]) {
  const auto by_block = Words(isa::pack_blocks(v[0], v[1], v[2], v[3]));
  return Bytes(shuffle<kLanes<float>>(by_block, by_block,
                                      [](int i) { return i % kBlocks * 4 + i / kBlocks; }));
}

// The even blocks of a and then b, or with `Parity` 1 the odd ones.
template <int Parity>
PHI_INLINE Floats unzip_blocks(Floats a, Floats b) {
  return shuffle<kLanes<float>>(a, b, [](int i) { return i / 4 * 8 + Parity * 4 + i % 4; });
}

// Reads a square, row(i) being its i-th row, as columns.
template <class T, class Row>
PHI_INLINE void load_transposed(Row row, Vec<SumFor<T>>* columns) {
  if constexpr (sizeof(T) > 4) {
    gather<kLanes<T>, T>(row, columns);
  } else if constexpr (kBlocks == 4) {
    // Each row is read once, since more of them may share a cache set than it can hold.
    Floats rows[kBlocks][kBlockLanes];
    PHI_UNROLL
    for (int b = 0; b < kBlocks; ++b) {
      PHI_UNROLL
      for (int i = 0; i < kBlockLanes; ++i) rows[b][i] = load<T>(row(b * kBlockLanes + i));
      transpose_blocks(rows[b]);
    }
    PHI_UNROLL
    for (int i = 0; i < kBlockLanes; ++i) {
      const Floats even[] = {unzip_blocks<0>(rows[0][i], rows[1][i]),
                             unzip_blocks<0>(rows[2][i], rows[3][i])};
      const Floats odd[] = {unzip_blocks<1>(rows[0][i], rows[1][i]),
                            unzip_blocks<1>(rows[2][i], rows[3][i])};
      columns[i] = unzip_blocks<0>(even[0], even[1]);
      columns[i + kBlockLanes] = unzip_blocks<0>(odd[0], odd[1]);
      columns[i + 2 * kBlockLanes] = unzip_blocks<1>(even[0], even[1]);
      columns[i + 3 * kBlockLanes] = unzip_blocks<1>(odd[0], odd[1]);
    }
  } else {
    PHI_UNROLL
    for (int first = 0; first < kLanes<float>; first += kBlockLanes) {
      PHI_UNROLL
      for (int i = 0; i < kBlockLanes; ++i) {
        columns[first + i] =
            load_pixels<T>([&](int b) PHI_LAMBDA { return row(b * kBlockLanes + i) + first; });
      }
      transpose_blocks(columns + first);
    }
  }
}

// The even and the odd lanes of a and then b.
template <class V>
PHI_INLINE void deinterleave(V a, V b, V& even, V& odd) {
  if constexpr (std::is_same_v<V, Floats> && kBlocks == 2) {
    // Compilers take twice as many shuffles across blocks.
    const auto in_order = [](Floats x) PHI_LAMBDA {
      return Floats(shuffle<4>(Doubles(x), Doubles(x), [](int i) { return i % 2 * 2 + i / 2; }));
    };
    even = in_order(unzip_in_blocks<0>(a, b));
    odd = in_order(unzip_in_blocks<1>(a, b));
  } else {
    even = shuffle<kLanesOf<V>>(a, b, [](int i) { return 2 * i; });
    odd = shuffle<kLanesOf<V>>(a, b, [](int i) { return 2 * i + 1; });
  }
}

// The inverse of deinterleave.
template <class V>
PHI_INLINE void interleave(V even, V odd, V& a, V& b) {
  constexpr int kCount = kLanesOf<V>;
  a = shuffle<kCount>(even, odd, [](int i) { return i / 2 + i % 2 * kCount; });
  b = shuffle<kCount>(even, odd, [](int i) { return (kCount + i) / 2 + i % 2 * kCount; });
}

// Block b is the sum of all blocks of vectors[b].
template <int Count>
PHI_INLINE Floats sum_blocks(const Floats* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    const Floats a = sum_blocks<Count / 2>(vectors), b = sum_blocks<Count / 2>(vectors + Count / 2);
    return unzip_blocks<0>(a, b) + unzip_blocks<1>(a, b);
  }
}

// Lane i is the sum of all lanes of rows[i].
template <class V>
PHI_INLINE V sum_each(const V* rows) {
  if constexpr (std::is_same_v<V, Floats>) {
    const auto fold = [](Floats a, Floats b) PHI_LAMBDA {
      return unzip_in_blocks<0>(a, b) + unzip_in_blocks<1>(a, b);
    };
    Floats by_block[kBlocks];
    PHI_UNROLL
    for (int b = 0; b < kBlocks; ++b, rows += kBlockLanes) {
      by_block[b] = fold(fold(rows[0], rows[1]), fold(rows[2], rows[3]));
    }
    return sum_blocks<kBlocks>(by_block);
  } else {
    return from_lanes<double>([&](int i) PHI_LAMBDA { return sum_of_lanes(rows[i]); });
  }
}

}  // namespace torch_phi::PHI_TARGET
