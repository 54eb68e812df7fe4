#include "cpu/resize_tables.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "cpu/parallel.h"

namespace torch_phi::PHI_TARGET {
namespace {

template <class Weight>
Table<Weight> make_room(HostTable<Weight>& table, int64_t rows, int64_t width) {
  table.width = width;
  table.spans.resize(rows);
  table.weights.resize(rows * width);
  return {rows, width, table.spans.data(), table.weights.data()};
}

template <class FillRow>
void fill_rows(int64_t rows, int64_t width, FillRow fill) {
  parallel_for(rows, 16 * width, [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) fill(row);
  });
}

// The most rows that read one input pixel.
template <class Weight>
int64_t most_readers(const Table<Weight>& table) {
  int64_t most = 0;
  for (int64_t first = 0, j = 0; j < table.rows; ++j) {
    while (table.spans[first].end() <= table.spans[j].first) ++first;
    most = larger(most, j - first + 1);
  }
  return most;
}

template <class Weight>
HostTable<Weight> build(const ResizeAxis& axis, bool transposed) {
  HostTable<Weight> forward, backward;
  const Table<Weight> table = make_room(forward, axis.out, table_width(axis));
  fill_rows(table.rows, table.width, [&](int64_t j) { fill_row(axis, table, j); });
  if (!transposed) return forward;
  const Table<Weight> turned = make_room(backward, axis.in, most_readers(table));
  fill_rows(turned.rows, turned.width, [&](int64_t i) { fill_transposed_row(table, turned, i); });
  return backward;
}

// As many fraction bits as the largest weight leaves room for, which is also torch's choice.
template <>
HostTable<int16_t> build(const ResizeAxis& axis, bool transposed) {
  constexpr int kMostBits = 22;
  HostTable<double> exact = build<double>(axis, transposed);
  HostTable<int16_t> table;
  make_room(table, exact.rows(), round_up(exact.width, 2));
  table.spans = exact.spans;
  const double largest = *std::max_element(exact.weights.begin(), exact.weights.end());
  int& bits = table.fraction_bits;
  while (bits < kMostBits && std::lround(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
  for (int64_t j = 0; j < exact.rows(); ++j) {
    for (int64_t k = 0; k < exact.spans[j].count; ++k) {
      table.weights[j * table.width + k] = std::lround(exact.row(j)[k] * (1 << bits));
    }
  }
  return table;
}

template <class Weight>
void summarise(HostTable<Weight>& table, const ResizeAxis& axis) {
  table.is_identity = axis.in == axis.out;
  table.first_used.resize(table.rows());
  int64_t next = 0;
  for (int64_t j = 0; j < table.rows(); ++j) {
    const Span span = table.spans[j];
    table.shortest = smaller(table.shortest, span.count);
    table.longest = larger(table.longest, span.count);
    table.taps += span.count;
    table.is_identity &=
        span.first == j && span.count == 1 && table.row(j)[0] == Weight(1 << table.fraction_bits);
    for (next = larger(next, span.first); next < span.end(); ++next) table.used.push_back(next);
    table.first_used[j] = table.used.size() - (next - span.first);
  }
}

}  // namespace

template <class Weight>
std::shared_ptr<const HostTable<Weight>> host_table(const ResizeAxis& axis, bool transposed) {
  constexpr int64_t kMostCachedBytes = 24 << 20;
  const auto key = std::make_tuple(axis.in, axis.out, axis.ratio, axis.filter, axis.alignment,
                                   axis.antialias, transposed);
  using Key = std::remove_const_t<decltype(key)>;
  struct Entry {
    Key key;
    std::shared_ptr<const HostTable<Weight>> table;
    int64_t bytes;
  };
  thread_local std::array<Entry, 16> recent;
  thread_local size_t oldest = 0;
  for (const Entry& entry : recent) {
    if (entry.table && entry.key == key) return entry.table;
  }
  const auto table = std::make_shared<HostTable<Weight>>(build<Weight>(axis, transposed));
  summarise(*table, axis);
  const int64_t bytes = table->weights.size() * sizeof(Weight) + 24 * (axis.in + axis.out);
  if (bytes > kMostCachedBytes) return table;
  int64_t total = bytes;
  for (const Entry& entry : recent) total += entry.bytes;
  if (total > kMostCachedBytes) recent = {};
  recent[oldest++ % recent.size()] = {key, table, bytes};
  return table;
}

template std::shared_ptr<const HostTable<float>> host_table(const ResizeAxis&, bool);
template std::shared_ptr<const HostTable<double>> host_table(const ResizeAxis&, bool);
template std::shared_ptr<const HostTable<int16_t>> host_table(const ResizeAxis&, bool);

}  // namespace torch_phi::PHI_TARGET
