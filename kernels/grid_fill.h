// The GPU's one kernel, which pads, masks, casts, flips, normalises and
// transposes. Its threads share nothing, so a loop on the host can run them
// too.
//
// The batch is seen as lines, each spanning the last two axes, and a warp
// writes one segment of a line. It works out once where the line's values are;
// then its lanes read and write neighbouring words.

#ifndef PIPELINE_KERNELS_GRID_FILL_H_
#define PIPELINE_KERNELS_GRID_FILL_H_

#include <cstdint>

#include "pipeline/dtype.h"
#include "src/base/half.h"

#ifdef __CUDA_ARCH__
#define PIPELINE_UNROLL _Pragma("unroll")
#else
#define PIPELINE_UNROLL
#endif

namespace pipeline::internal {

inline constexpr int kWarpLanes = 32;
inline constexpr int kLaneWords = 8;
inline constexpr int kSegmentWords = kWarpLanes * kLaneWords;
inline constexpr int kGridBlockThreads = 256;

// The kernel's input begins with int64s: the padded size of each axis, and then
// for each row the index of its first value, and a size and a stride per axis.
// The last axis's stride is 1. The table and the values follow.
struct GridJob {
  enum class Mode : uint8_t { kCopy, kMask, kTable, kCast };
  // Which axis picks the table's row.
  enum class Channel : uint8_t { kNone, kFirstAxis, kLastAxis };

  int64_t rows = 0;  // That are not all padding.
  int64_t lines_per_row = 0;
  int64_t line_words = 0;
  int64_t segments_per_line = 0;
  int64_t segments = 0;
  int64_t table_at = 0;  // In bytes.
  int64_t values_at = 0;
  uint64_t padding = 0;
  int32_t axes = 0;  // At least 2.
  Mode mode = Mode::kCopy;
  Channel channel = Channel::kNone;
  bool left = false;
  DType from = DType::kUInt8;
  DType to = DType::kUInt8;
  uint8_t from_size = 1;  // Of a word. A copy's may hold several elements.
  uint8_t to_size = 1;
};

// From the bits of a float. NaNs are made by hand, since chips differ in what
// they keep of one.
template <typename Out>
PIPELINE_HOST_DEVICE Out CastFloatBits(uint32_t bits, DType to) {
  if constexpr (sizeof(Out) == 2) {
    return to == DType::kFloat16 ? ToFloat16Bits(bits) : ToBFloat16Bits(bits);
  } else if constexpr (sizeof(Out) == 4) {
    return IsNanBits(bits) ? bits | kFloatQuiet : bits;
  } else {
    if (!IsNanBits(bits)) {
      return BitsAs<Out>(static_cast<double>(BitsAs<float>(bits)));
    }
    return static_cast<Out>(bits & kFloatSign) << 32 | Out{0x7ff8} << 48 |
           static_cast<Out>(bits & 0x7fffff) << 29;
  }
}

// The casts that NeverOverflows() and that do not narrow, and those from
// float32 to 16 bits.
template <typename Out, typename In>
PIPELINE_HOST_DEVICE Out CastBits(In bits, DType from, DType to) {
  if constexpr (sizeof(In) == 8) {
    return BitsAs<Out>(from == DType::kInt64
                           ? static_cast<double>(static_cast<int64_t>(bits))
                           : static_cast<double>(bits));
  } else {
    if (from == DType::kFloat32) return CastFloatBits<Out>(bits, to);
    if (from == DType::kFloat16 || from == DType::kBFloat16) {
      const auto half = static_cast<uint16_t>(bits);
      return CastFloatBits<Out>(from == DType::kFloat16
                                    ? FromFloat16Bits(half)
                                    : FromBFloat16Bits(half),
                                to);
    }
    int64_t whole = bits;
    if (from == DType::kInt16) whole = static_cast<int16_t>(bits);
    if (from == DType::kInt32) whole = static_cast<int32_t>(bits);
    if (to < DType::kFloat16) return static_cast<Out>(whole);
    if constexpr (sizeof(Out) == 8) {
      return BitsAs<Out>(static_cast<double>(whole));
    } else {
      return CastFloatBits<Out>(BitsAs<uint32_t>(static_cast<float>(whole)),
                                to);
    }
  }
}

// Where a line's values are. A line is `steps` along the second last axis, each
// of `members` along the last.
struct GridLine {
  int64_t source = 0;  // The index that step 0, member 0 would have.
  int64_t stride = 0;
  int64_t step_begin = 0;  // Those that have values.
  int64_t step_end = 0;
  int64_t member_begin = 0;
  int64_t member_end = 0;
  int64_t first_index = 0;  // On the first axis.
};

PIPELINE_HOST_DEVICE GridLine LocateLine(const GridJob& job,
                                         const int64_t* padded, int64_t line) {
  const int64_t row = line / job.lines_per_row;
  if (row >= job.rows) return {};
  const int64_t* record = padded + job.axes + row * (1 + 2 * job.axes);
  const int64_t* axes = record + 1;
  GridLine found;
  found.source = record[0];
  int64_t rest = line - row * job.lines_per_row;
  for (int axis = job.axes - 3; axis >= 0; --axis) {
    const int64_t outer = axis > 0 ? rest / padded[axis] : 0;
    const int64_t size = axes[2 * axis];
    const int64_t index =
        rest - outer * padded[axis] - (job.left ? padded[axis] - size : 0);
    if (index < 0 || index >= size) return {};
    found.source += index * axes[2 * axis + 1];
    found.first_index = index;
    rest = outer;
  }
  const int last = job.axes - 1;
  const int64_t steps = axes[2 * last - 2];
  const int64_t members = axes[2 * last];
  found.stride = axes[2 * last - 1];
  found.step_begin = job.left ? padded[last - 1] - steps : 0;
  found.step_end = members > 0 ? found.step_begin + steps : found.step_begin;
  found.member_begin = job.left ? padded[last] - members : 0;
  found.member_end = found.member_begin + members;
  found.source -= found.step_begin * found.stride + found.member_begin;
  return found;
}

PIPELINE_HOST_DEVICE int ClampToSegment(int64_t offset) {
  if (offset < 0) return 0;
  return offset > kSegmentWords ? kSegmentWords : static_cast<int>(offset);
}

template <GridJob::Mode kMode, typename In, typename Out>
PIPELINE_HOST_DEVICE void FillSegment(const GridJob& job, const char* input,
                                      void* output, int64_t segment, int lane) {
  using Mode = GridJob::Mode;
  const auto* padded = reinterpret_cast<const int64_t*>(input);
  const auto* table = reinterpret_cast<const Out*>(input + job.table_at);
  const auto* values = reinterpret_cast<const In*>(input + job.values_at);
  const int64_t number = segment / job.segments_per_line;
  const int64_t first =
      (segment - number * job.segments_per_line) * kSegmentWords + lane;
  const GridLine line = LocateLine(job, padded, number);
  const int64_t members = padded[job.axes - 1];

  // All loads come before any use, so that their latencies overlap. A channel
  // of -1 marks padding.
  In loaded[kLaneWords] = {};
  int channels[kLaneWords];
  const int line_channel = job.channel == GridJob::Channel::kFirstAxis
                               ? static_cast<int>(line.first_index)
                               : 0;
  if (members == 1) {
    const int begin = ClampToSegment(line.step_begin - first);
    const int end = ClampToSegment(line.step_end - first);
    int64_t source = line.source + first * line.stride;
    PIPELINE_UNROLL
    for (int i = 0; i < kLaneWords; ++i, source += kWarpLanes * line.stride) {
      const bool inside = i * kWarpLanes >= begin && i * kWarpLanes < end;
      channels[i] = inside ? line_channel : -1;
      if (kMode != Mode::kMask && inside) loaded[i] = values[source];
    }
  } else {
    const int64_t more_steps = kWarpLanes / members;
    const int64_t more_members = kWarpLanes - more_steps * members;
    int64_t step = first / members;
    int64_t member = first - step * members;
    PIPELINE_UNROLL
    for (int i = 0; i < kLaneWords; ++i) {
      channels[i] = -1;
      if (step >= line.step_begin && step < line.step_end &&
          member >= line.member_begin && member < line.member_end) {
        channels[i] = job.channel == GridJob::Channel::kLastAxis
                          ? static_cast<int>(member - line.member_begin)
                          : line_channel;
        if (kMode != Mode::kMask) {
          loaded[i] = values[line.source + step * line.stride + member];
        }
      }
      member += more_members;
      step += more_steps + (member >= members ? 1 : 0);
      if (member >= members) member -= members;
    }
  }

  Out* out = static_cast<Out*>(output) + number * job.line_words;
  const int room = ClampToSegment(job.line_words - first);
  PIPELINE_UNROLL
  for (int i = 0; i < kLaneWords; ++i) {
    auto word = static_cast<Out>(job.padding);
    if (channels[i] >= 0) {
      if constexpr (kMode == Mode::kCopy) word = loaded[i];
      if constexpr (kMode == Mode::kMask) word = 1;
      if constexpr (kMode == Mode::kTable) {
        word = table[channels[i] * 256 + loaded[i]];
      }
      if constexpr (kMode == Mode::kCast) {
        word = CastBits<Out>(loaded[i], job.from, job.to);
      }
    }
    if (i * kWarpLanes < room) out[first + i * kWarpLanes] = word;
  }
}

template <typename Out>
PIPELINE_HOST_DEVICE void FillSegmentOf(const GridJob& job, const char* in,
                                        void* out, int64_t segment, int lane) {
  using Mode = GridJob::Mode;
  // NOLINTBEGIN(bugprone-branch-clone): it takes discarded branches for alike.
  if (job.mode == Mode::kCopy) {
    FillSegment<Mode::kCopy, Out, Out>(job, in, out, segment, lane);
  } else if (job.mode == Mode::kTable) {
    FillSegment<Mode::kTable, uint8_t, Out>(job, in, out, segment, lane);
  } else if constexpr (sizeof(Out) == 1) {
    FillSegment<Mode::kMask, Out, Out>(job, in, out, segment, lane);
  } else if (job.from_size == 2) {
    FillSegment<Mode::kCast, uint16_t, Out>(job, in, out, segment, lane);
  } else if (job.from_size == 4) {
    FillSegment<Mode::kCast, uint32_t, Out>(job, in, out, segment, lane);
  } else if constexpr (sizeof(Out) == 8) {
    FillSegment<Mode::kCast, uint64_t, Out>(job, in, out, segment, lane);
  }
  // NOLINTEND(bugprone-branch-clone)
}

// One thread of a launch of `blocks` blocks of kGridBlockThreads.
PIPELINE_HOST_DEVICE void RunGridThread(const GridJob& job, const char* in,
                                        void* out, int64_t blocks,
                                        int64_t block, int thread) {
  constexpr int kWarps = kGridBlockThreads / kWarpLanes;
  const int lane = thread % kWarpLanes;
  for (int64_t segment = block * kWarps + thread / kWarpLanes;
       segment < job.segments; segment += blocks * kWarps) {
    if (job.to_size == 1) {
      FillSegmentOf<uint8_t>(job, in, out, segment, lane);
    } else if (job.to_size == 2) {
      FillSegmentOf<uint16_t>(job, in, out, segment, lane);
    } else if (job.to_size == 4) {
      FillSegmentOf<uint32_t>(job, in, out, segment, lane);
    } else {
      FillSegmentOf<uint64_t>(job, in, out, segment, lane);
    }
  }
}

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_GRID_FILL_H_
