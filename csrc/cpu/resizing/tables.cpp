#include "cpu/resizing/tables.h"

#include <algorithm>
#include <mutex>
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
Table<Weight> fill_forward(HostTable<Weight>& room, const ResizeAxis& axis, int64_t first,
                           int64_t last) {
  const Table<Weight> rows = make_room(room, last - first, table_width(axis));
  parallel_for(rows.rows, 16 * rows.width, [&](int64_t begin, int64_t end) {
    // Copies, which the stores cannot alias.
    const ResizeAxis own = axis;
    const Table<Weight> table = rows;
    for (int64_t j = begin, offset = first; j < end; ++j) {
      table.spans[j] = forward_row(own, offset + j, table.weights + j * table.width);
    }
  });
  return rows;
}

template <class Weight>
HostTable<Weight> build_forward(const ResizeAxis& axis, int64_t first, int64_t last) {
  HostTable<Weight> table;
  fill_forward(table, axis, first, last);
  const int64_t origin = table.origin = first > 0 ? table.spans[0].first : 0;
  table.reach = (last < axis.out ? table.spans.back().end() : axis.in) - origin;
  if (origin > 0) {
    for (Span& span : table.spans) span.first -= origin;
  }
  return table;
}

template <class Weight>
HostTable<Weight> build_transposed(const ResizeAxis& axis, int64_t first, int64_t last) {
  HostTable<Weight> readers, table;
  const Span outputs = readers_of(axis, first, last);
  table.origin = outputs.first;
  table.reach = outputs.count;
  const Table<Weight> columns = fill_forward(readers, axis, outputs.first, outputs.end());
  const Table<Weight> rows = make_room(table, last - first, most_readers(columns));
  parallel_for(rows.rows, 16 * rows.width, [&](int64_t begin, int64_t end) {
    const Table<Weight> forward = columns, turned = rows;
    int64_t reader = first_reader(forward, first + begin);
    for (int64_t row = begin, i = first + begin; row < end; ++row, ++i) {
      while (reader < forward.rows && forward.spans[reader].end() <= i) ++reader;
      turned.spans[row] =
          transposed_row(forward, i, reader, turned.width, turned.weights + row * turned.width);
    }
  });
  return table;
}

// As many fraction bits as the largest weight leaves room for, which is also torch's choice.
HostTable<int16_t> in_fixed_point(const HostTable<double>& exact, double largest) {
  constexpr int kMostBits = 22;
  HostTable<int16_t> table;
  make_room(table, exact.rows(), round_up(exact.width, 2));
  table.spans = exact.spans;
  table.origin = exact.origin;
  table.reach = exact.reach;
  largest = larger(largest, *std::max_element(exact.weights.begin(), exact.weights.end()));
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
HostTable<Weight> build(const ResizeAxis& axis, bool transposed, int64_t first, int64_t last,
                        double largest) {
  if constexpr (std::is_integral_v<Weight>) {
    return in_fixed_point(build_forward<double>(axis, first, last), largest);
  } else {
    return (transposed ? build_transposed<Weight> : build_forward<Weight>)(axis, first, last);
  }
}

template <class Weight>
HostTable<Weight> whole_table(const ResizeAxis& axis, bool transposed) {
  auto table = partial_table<Weight>(axis, transposed, 0, transposed ? axis.in : axis.out, 0);
  table.is_identity = axis.in == axis.out;
  table.is_halving = true;
  table.first_used.resize(table.rows());
  int64_t next = 0;
  for (int64_t j = 0; j < table.rows(); ++j) {
    const Span span = table.spans[j];
    table.is_identity &=
        span.first == j && span.count == 1 && table.row(j)[0] == Weight(1 << table.fraction_bits);
    table.is_halving &= span.first == 2 * j && span.count == 2 &&
                        2 * table.row(j)[0] == 1 << table.fraction_bits &&
                        table.row(j)[0] == table.row(j)[1];
    for (next = larger(next, span.first); next < span.end(); ++next) table.used.push_back(next);
    table.first_used[j] = table.used.size() - (next - span.first);
  }
  return table;
}

// The last few tables of all threads. A thread that finds it busy goes without, so nobody waits,
// not even in a process that was forked while another thread held it.
class RecentTables {
 public:
  // The fields of a ResizeAxis, whether it is transposed, and the size of a weight.
  using Key =
      std::tuple<int64_t, int64_t, double, ResizeFilter, Alignment, bool, int, bool, size_t>;

  std::shared_ptr<const void> find(const Key& key) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    for (const Entry& entry : entries_) {
      if (entry.key == key) return entry.table;
    }
    return nullptr;
  }

  void keep(const Key& key, std::shared_ptr<const void> table, int64_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || bytes > kMostBytes) return;
    while (entries_.size() == kMostTables || bytes_ + bytes > kMostBytes) {
      bytes_ -= entries_.front().bytes;
      entries_.erase(entries_.begin());
    }
    entries_.push_back({key, std::move(table), bytes});
    bytes_ += bytes;
  }

 private:
  static constexpr int64_t kMostBytes = 48 << 20;
  static constexpr size_t kMostTables = 64;

  struct Entry {
    Key key;
    std::shared_ptr<const void> table;
    int64_t bytes;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
  int64_t bytes_ = 0;
};

// Never destroyed, since other threads may still be resizing when the process exits.
RecentTables& recent_tables() {
  static auto* const tables = new RecentTables;
  return *tables;
}

}  // namespace

double largest_weight(const ResizeAxis& axis) {
  std::vector<double> weights(table_width(axis));
  double largest = 0;
  for (int64_t j = 0; j < axis.out; ++j) {
    const Span span = forward_row(axis, j, weights.data());
    for (int64_t k = 0; k < span.count; ++k) largest = larger(largest, weights[k]);
  }
  return largest;
}

Span readers_of(const ResizeAxis& axis, int64_t first, int64_t last) {
  const auto span_of = [&](int64_t j) { return span_of_row<double>(axis, j); };
  const int64_t begin =
      first_row_where(axis.out, [&](int64_t j) { return span_of(j).end() > first; });
  const int64_t end =
      first_row_where(axis.out, [&](int64_t j) { return span_of(j).first >= last; });
  return {begin, end - begin};
}

template <class Weight>
HostTable<Weight> partial_table(const ResizeAxis& axis, bool transposed, int64_t first,
                                int64_t last, double largest) {
  HostTable<Weight> table = build<Weight>(axis, transposed, first, last, largest);
  int64_t shortest = INT64_MAX, longest = 0, taps = 0;
  for (const Span& span : table.spans) {
    shortest = smaller(shortest, span.count);
    longest = larger(longest, span.count);
    taps += span.count;
  }
  table.shortest = shortest, table.longest = longest, table.taps = taps;
  return table;
}

template <class Weight>
std::shared_ptr<const HostTable<Weight>> host_table(const ResizeAxis& axis, bool transposed) {
  const RecentTables::Key key{axis.in,     axis.out,       axis.ratio,
                              axis.filter, axis.alignment, axis.antialias,
                              axis.margin, transposed,     sizeof(Weight)};
  if (auto kept = recent_tables().find(key)) {
    return std::static_pointer_cast<const HostTable<Weight>>(std::move(kept));
  }
  const auto table = std::make_shared<HostTable<Weight>>(whole_table<Weight>(axis, transposed));
  const int64_t bytes = table->weights.size() * sizeof(Weight) + table->rows() * sizeof(Span) +
                        (table->first_used.size() + table->used.size()) * sizeof(int64_t);
  recent_tables().keep(key, table, bytes);
  return table;
}

template HostTable<float> partial_table(const ResizeAxis&, bool, int64_t, int64_t, double);
template HostTable<double> partial_table(const ResizeAxis&, bool, int64_t, int64_t, double);
template HostTable<int16_t> partial_table(const ResizeAxis&, bool, int64_t, int64_t, double);
template std::shared_ptr<const HostTable<float>> host_table(const ResizeAxis&, bool);
template std::shared_ptr<const HostTable<double>> host_table(const ResizeAxis&, bool);
template std::shared_ptr<const HostTable<int16_t>> host_table(const ResizeAxis&, bool);

}  // namespace torch_phi::PHI_TARGET
