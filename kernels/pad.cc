#include "kernels/pad.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/prefetch.h"
#include "kernels/stream_copy.h"
#include "src/base/system/process.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace pipeline::internal {
namespace {

// Writes a batch from front to back. `Copy` writes a run of a row's values.
template <typename Copy>
class Filler {
 public:
  Filler(const PadJob& job, size_t element_size, const void* padding, void* out,
         Copy copy)
      : job_(job),
        rank_(job.padded_shape.size()),
        padding_(static_cast<const char*>(padding), element_size),
        one_byte_(padding_.find_first_not_of(padding_[0]) ==
                  std::string_view::npos),
        strides_(rank_ + 1, element_size),
        out_(static_cast<char*>(out)),
        copy_(copy) {
    for (size_t axis = rank_; axis-- > 0;) {
      strides_[axis] = strides_[axis + 1] * job.padded_shape[axis];
    }
  }

  void Fill() {
    if (strides_[0] == 0) return;
    std::optional<StreamedWrites> writes;
    if (job_.streamed) writes.emplace();
    Prefetcher ahead(job_.rows.size(), [this](size_t row) {
      size_t bytes = padding_.size();
      for (size_t axis = 0; axis < rank_; ++axis) {
        bytes *= job_.row_shapes[row * rank_ + axis];
      }
      return std::string_view(job_.rows[row], bytes);
    });
    for (size_t row = 0; row < job_.rows.size(); ++row) {
      if (job_.scattered) ahead.Reading(row);
      in_ = job_.rows[row];
      shape_ = job_.row_shapes.data() + row * rank_;
      // The axes after the last padded one are a single run.
      padded_axes_ = rank_;
      while (padded_axes_ > 0 &&
             shape_[padded_axes_ - 1] == job_.padded_shape[padded_axes_ - 1]) {
        --padded_axes_;
      }
      if (padded_axes_ == 0) {
        Values(strides_[0]);
      } else {
        FillAxis(0);
      }
    }
    Padding((job_.batch_rows - job_.rows.size()) * strides_[0]);
  }

 private:
  void FillAxis(size_t axis) {
    const size_t size = shape_[axis];
    const size_t gap = strides_[axis] - size * strides_[axis + 1];
    if (job_.side == Side::kLeft) Padding(gap);
    if (axis + 1 == padded_axes_) {
      Values(size * strides_[axis + 1]);
    } else {
      for (size_t i = 0; i < size; ++i) FillAxis(axis + 1);
    }
    if (job_.side == Side::kRight) Padding(gap);
  }

  void Values(size_t bytes) {
    if (bytes == 0) return;
    copy_(out_, in_, bytes);
    out_ += bytes;
  }

  void Padding(size_t bytes) {
    if (bytes == 0) return;
    if (one_byte_ && job_.streamed) {
      StreamFill(out_, padding_[0], bytes);
    } else if (one_byte_) {
      std::memset(out_, padding_[0], bytes);
    } else {
      if (pattern_.empty()) MakePattern();
      for (size_t done = 0; done < bytes; done += pattern_.size()) {
        std::memcpy(out_ + done, pattern_.data(),
                    std::min(pattern_.size(), bytes - done));
      }
    }
    out_ += bytes;
  }

  void MakePattern() {
    constexpr size_t kPatternBytes = 2048;
    pattern_.resize(kPatternBytes);
    for (size_t at = 0; at < kPatternBytes; at += padding_.size()) {
      std::memcpy(&pattern_[at], padding_.data(), padding_.size());
    }
  }

  const PadJob& job_;
  const size_t rank_;
  const std::string_view padding_;
  const bool one_byte_;          // memset can write it.
  std::vector<size_t> strides_;  // The bytes spanned by axes i and later.
  std::vector<char> pattern_;
  char* out_;
  Copy copy_;
  const char* in_ = nullptr;
  const int64_t* shape_ = nullptr;
  size_t padded_axes_ = 0;
};

template <size_t kSize>
void StackScalars(RowPointers rows, void* out) {
  for (size_t row = 0; row < rows.size(); ++row)
    std::memcpy(static_cast<char*>(out) + row * kSize, rows[row], kSize);
}

#ifdef __x86_64__

// For elements of an even size. It writes each row 64 bytes at a time, with no
// branch on its length. A masked load reads only the lanes that its mask
// selects, so its address may lie beyond the row.
[[gnu::target("avx512bw")]] void PadShortRowsAvx512(const PadJob& job,
                                                    size_t element_size,
                                                    char padding, char* out) {
  constexpr int16_t kVector = 64;
  static constexpr auto kLaneOffsets = [] {
    std::array<int16_t, kVector / 2> offsets{};
    for (int16_t at = 0; at < kVector; at += 2) offsets.at(at / 2) = at;
    return offsets;
  }();
  const __m512i lanes = _mm512_loadu_si512(kLaneOffsets.data());
  const __m512i gap = _mm512_set1_epi8(padding);
  // In locals, since the compiler must assume that any store changes the job.
  const RowPointers rows = job.rows;
  const int64_t* lengths = job.row_shapes.data();
  const size_t row_bytes = job.padded_shape[0] * element_size;
  const size_t whole = row_bytes / kVector * kVector;
  const auto rest = static_cast<__mmask32>((1U << (row_bytes - whole) / 2) - 1);
  for (size_t row = 0; row < rows.size(); ++row, out += row_bytes) {
    const auto in = reinterpret_cast<uintptr_t>(rows[row]);
    __m512i left =
        _mm512_set1_epi16(static_cast<int16_t>(lengths[row] * element_size));
    for (size_t at = 0; at < row_bytes; at += kVector) {
      const __m512i values =
          _mm512_mask_loadu_epi16(gap, _mm512_cmplt_epi16_mask(lanes, left),
                                  std::bit_cast<const char*>(in + at));
      if (at < whole) {
        _mm512_storeu_si512(out + at, values);
      } else {
        _mm512_mask_storeu_epi16(out + at, rest, values);
      }
      left = _mm512_sub_epi16(left, _mm512_set1_epi16(kVector));
    }
  }
  std::memset(out, padding, (job.batch_rows - rows.size()) * row_bytes);
}

#endif  // __x86_64__

// Clearing several rows in one call costs less than a call for each gap.
void PadShortRows(const PadJob& job, size_t element_size, char padding,
                  char* out) {
#ifdef __x86_64__
  if (element_size % 2 == 0 && SimdLevel() == Simd::kAvx512)
    return PadShortRowsAvx512(job, element_size, padding, out);
#endif
  constexpr size_t kClearedAtOnce = size_t{16} << 10;
  const size_t row_bytes = job.padded_shape[0] * element_size;
  const size_t step = kClearedAtOnce / row_bytes;
  for (size_t first = 0; first < job.batch_rows; first += step) {
    const size_t end = std::min(first + step, job.batch_rows);
    std::memset(out + first * row_bytes, padding, (end - first) * row_bytes);
    for (size_t row = first; row < std::min(end, job.rows.size()); ++row)
      std::copy_n(job.rows[row], job.row_shapes[row] * element_size,
                  out + row * row_bytes);
  }
}

// Whether the rows are short, cached vectors, and `padding` repeats one byte.
bool HasShortRows(const PadJob& job, std::string_view padding) {
  constexpr size_t kMaxShortRow = 1024;
  if (job.padded_shape.size() != 1 || job.side != Side::kRight ||
      job.streamed || job.scattered)
    return false;
  const size_t row_bytes = job.padded_shape[0] * padding.size();
  return row_bytes > 0 && row_bytes <= kMaxShortRow &&
         padding.find_first_not_of(padding[0]) == std::string_view::npos;
}

// The size of the batch if its rows are one range that needs no padding, or 0.
size_t ContiguousBytes(const PadJob& job, size_t element_size) {
  size_t row_bytes = element_size;
  for (const int64_t size : job.padded_shape) row_bytes *= size;
  if (job.rows.size() != job.batch_rows || !job.rows.AreContiguous(row_bytes))
    return 0;
  for (size_t row = 0; row < job.batch_rows && !job.row_shapes.empty(); ++row) {
    if (!std::ranges::equal(job.RowShape(row), job.padded_shape)) return 0;
  }
  return row_bytes * job.batch_rows;
}

}  // namespace

PadJob PadJob::Part(size_t begin, size_t end) const {
  const size_t first = std::min(begin, rows.size());
  const size_t count = std::min(end, rows.size()) - first;
  const size_t rank = padded_shape.size();
  return {rows.subspan(first, count),
          row_shapes.subspan(first * rank, count * rank),
          padded_shape,
          end - begin,
          side,
          scattered,
          streamed};
}

void PadRows(const PadJob& job, size_t element_size, const void* padding,
             void* out) {
  if (const size_t bytes =
          job.streamed ? 0 : ContiguousBytes(job, element_size)) {
    std::memcpy(out, job.rows[0], bytes);
    return;
  }
  if (job.padded_shape.empty() && job.rows.size() == job.batch_rows) {
    if (element_size == 4) return StackScalars<4>(job.rows, out);
    if (element_size == 8) return StackScalars<8>(job.rows, out);
  }
  if (const std::string_view value(static_cast<const char*>(padding),
                                   element_size);
      HasShortRows(job, value)) {
    return PadShortRows(job, element_size, value[0], static_cast<char*>(out));
  }
  if (job.streamed) {
    return Filler(job, element_size, padding, out,
                  [](char* to, const char*& from, size_t bytes) {
                    StreamCopy(to, from, bytes);
                    from += bytes;
                  })
        .Fill();
  }
  Filler(job, element_size, padding, out,
         [](char* to, const char*& from, size_t bytes) {
           std::memcpy(to, from, bytes);
           from += bytes;
         })
      .Fill();
}

void PadRowsWith(const PadJob& job, size_t element_size, const void* padding,
                 void* out, const WriteRun& write) {
  PadJob plain = job;
  plain.scattered = false;  // The rows' sizes in bytes are not known here.
  Filler(plain, element_size, padding, out, std::cref(write)).Fill();
}

void MaskRows(const PadJob& job, bool* out) {
  const bool padding = false;
  Filler(job, 1, &padding, out, [](char* to, const char*&, size_t bytes) {
    std::memset(to, 1, bytes);
  }).Fill();
}

}  // namespace pipeline::internal
