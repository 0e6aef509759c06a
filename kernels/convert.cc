#include "kernels/convert.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "kernels/cast.h"
#include "kernels/stream_copy.h"
#include "kernels/warp.h"
#include "src/base/random.h"

namespace pipeline::internal {
namespace {

template <typename Visit>
void VisitWord(DType dtype, const Visit& visit) {
  switch (DTypeSize(dtype)) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

// An image's or a clip's sizes, and where its values go, counting in elements.
struct RowPlacement {
  struct Axis {
    int64_t size = 1;
    int64_t stride = 1;
  };

  RowPlacement(const int64_t* shape, std::span<const int64_t> padded, Side side,
               bool channels_first) {
    const size_t clip = padded.size() > 3 ? 1 : 0;
    int64_t stride = 1;
    for (size_t axis = padded.size(); axis-- > 0;) {
      const size_t role = channels_first ? (axis - clip + 2) % 3 : axis - clip;
      (axis < clip ? frame
       : role == 0 ? y
       : role == 1 ? x
                   : channel) = {shape[axis], stride};
      if (side == Side::kLeft) first += (padded[axis] - shape[axis]) * stride;
      stride *= padded[axis];
    }
  }

  Axis frame;
  Axis y;
  Axis x;
  Axis channel;
  int64_t first = 0;
};

// `look_up(channel, byte)` gives a Word. With `kChannels` known, and not 0, the
// inner loop unrolls.
template <int kChannels, typename Word, typename LookUp>
void PlacePixels(const uint8_t* in, const RowPlacement at, bool flip,
                 const LookUp look_up, Word* out) {
  const int64_t channels = kChannels > 0 ? kChannels : at.channel.size;
  const int64_t step = flip ? -channels : channels;
  for (int64_t y = 0; y < at.y.size; ++y) {
    int64_t from = (y * at.x.size + (flip ? at.x.size - 1 : 0)) * channels;
    int64_t to = at.first + y * at.y.stride;
    for (int64_t x = 0; x < at.x.size; ++x, from += step, to += at.x.stride) {
#pragma GCC unroll 3
      for (int64_t c = 0; c < channels; ++c) {
        out[to + c * at.channel.stride] = look_up(c, in[from + c]);
      }
    }
  }
}

template <typename Word>
void ErasePixels(const RowPlacement at, const Erasure erasure,
                 const Tensor& values, Word* out) {
  constexpr int kPerDraw = 5;  // How many choices 64 random bits make.
  const auto* table = static_cast<const Word*>(values.data());
  const uint64_t choices = values.dim(1);
  const uint64_t per_channel = values.dim(0) > 1 ? choices : 0;
  uint64_t counter = erasure.key;
  for (int64_t c = 0; c < at.channel.size; ++c, table += per_channel) {
    for (int64_t y = erasure.rows.begin; y < erasure.rows.end(); ++y) {
      Word* line = out + at.first + c * at.channel.stride + y * at.y.stride;
      int64_t x = erasure.columns.begin;
      if (choices == 1) {
        for (const Word value = *table; x < erasure.columns.end(); ++x)
          line[x * at.x.stride] = value;
      }
      while (x < erasure.columns.end()) {
        uint64_t bits = Scramble(counter += kGoldenRatio);
        for (const int64_t end = std::min(x + kPerDraw, erasure.columns.end());
             x < end; ++x, bits /= kErasedChoices) {
          line[x * at.x.stride] = table[bits % kErasedChoices];
        }
      }
    }
  }
}

void EraseFrames(RowPlacement at, const Erasure& erasure, const Tensor& values,
                 char* out) {
  for (int64_t t = 0; t < at.frame.size; ++t, at.first += at.frame.stride) {
    VisitWord(values.dtype(), [&]<typename Word>(Word) {
      ErasePixels(at, erasure, values, reinterpret_cast<Word*>(out));
    });
  }
}

void ConvertFrame(const uint8_t* in, const RowPlacement& at,
                  const Conversion& conversion, size_t row, DType to, char* out,
                  bool streamed) {
  if (!conversion.table && at.x.stride == at.channel.size) {
    const size_t bytes = at.x.size * at.channel.size;
    for (int64_t y = 0; y < at.y.size; ++y, in += bytes) {
      auto* line = reinterpret_cast<uint8_t*>(out) + at.first + y * at.y.stride;
      if (conversion.Flips(row)) {
        MirrorRow(in, at.x.size, at.channel.size, line);
      } else {
        std::copy_n(in, bytes, line);
      }
    }
    return;
  }
  if (conversion.moments && at.channel.size == 3 &&
      at.x.stride == (at.channel.stride == 1 ? 3 : 1) &&
      TryNormalizeRgb({in, at.y.size, at.x.size, conversion.Flips(row),
                       *conversion.moments,
                       reinterpret_cast<float*>(out) + at.first, at.y.stride,
                       at.channel.stride, streamed})) {
    return;
  }
  const auto place = [&](auto* words, const auto look_up) {
    if (at.channel.size == 3) {
      PlacePixels<3>(in, at, conversion.Flips(row), look_up, words);
    } else {
      PlacePixels<0>(in, at, conversion.Flips(row), look_up, words);
    }
  };
  if (!conversion.table) {
    return place(reinterpret_cast<uint8_t*>(out),
                 [](int64_t /*channel*/, uint8_t byte) { return byte; });
  }
  VisitWord(to, [&]<typename Word>(Word) {
    place(reinterpret_cast<Word*>(out),
          [table = static_cast<const Word*>(conversion.table->data()),
           stride = conversion.table_channels() > 1 ? 256 : 0](int64_t channel,
                                                               uint8_t byte) {
            return table[channel * stride + byte];
          });
  });
}

void ConvertImage(const char* data, const RowPlacement& all,
                  const Conversion& conversion, size_t row, DType to, char* out,
                  bool streamed = false) {
  const auto* in = reinterpret_cast<const uint8_t*>(data);
  RowPlacement at = all;
  for (int64_t t = 0; t < at.frame.size; ++t, at.first += at.frame.stride) {
    ConvertFrame(in + t * at.y.size * at.x.size * at.channel.size, at,
                 conversion, row, to, out, streamed);
  }
  if (!conversion.erasures.empty())
    EraseFrames(all, conversion.erasures[row], *conversion.erased_values, out);
}

void ConvertRun(const char* in, size_t count, const Conversion& conversion,
                DType to, char* out) {
  if (!conversion.table) return CastValues(conversion.from, in, count, to, out);
  VisitWord(to, [&]<typename Word>(Word) {
    const auto* table = static_cast<const Word*>(conversion.table->data());
    std::transform(
        in, in + count, reinterpret_cast<Word*>(out),
        [table](char byte) { return table[static_cast<uint8_t>(byte)]; });
  });
}

}  // namespace

void ConvertRows(const PadJob& job, const Conversion& conversion,
                 size_t first_row, DType to, const void* padding, char* out) {
  const size_t size = DTypeSize(to);
  if (!conversion.IsOfImages()) {
    return PadRowsWith(job, size, padding, out,
                       [&](char* run, const char*& in, size_t bytes) {
                         ConvertRun(in, bytes / size, conversion, to, run);
                         in += bytes / size * DTypeSize(conversion.from);
                       });
  }
  PadRowsWith(job, size, padding, out, [](char*, const char*&, size_t) {});
  const StreamedWrites writes;
  const size_t rank = job.padded_shape.size();
  const size_t row_bytes =
      std::accumulate(job.padded_shape.begin(), job.padded_shape.end(), size,
                      std::multiplies());
  for (size_t row = 0; row < job.rows.size(); ++row) {
    const RowPlacement at(&job.row_shapes[row * rank], job.padded_shape,
                          job.side, conversion.channels_first);
    ConvertImage(job.rows[row], at, conversion, first_row + row, to,
                 out + row * row_bytes, job.streamed);
  }
}

void ConvertRow(const char* in, std::span<const int64_t> shape,
                const Conversion& conversion, size_t row, DType to, char* out) {
  if (conversion.IsOfImages()) {
    const RowPlacement at(shape.data(), shape, Side::kRight,
                          conversion.channels_first);
    return ConvertImage(in, at, conversion, row, to, out);
  }
  ConvertRun(
      in,
      std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()),
      conversion, to, out);
}

void EraseRow(std::span<const int64_t> shape, bool channels_first,
              const Erasure& erasure, const Tensor& values, char* image) {
  EraseFrames({shape.data(), shape, Side::kRight, channels_first}, erasure,
              values, image);
}

}  // namespace pipeline::internal
