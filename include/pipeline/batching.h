// The options of the stages that put several records into one element:
// Dataset::Batch(), Bucket(), BatchByLength() and Pack(), and of Segment() and
// NextToken(), which work on such rows of tokens. Maps' keys are field names.

#ifndef PIPELINE_BATCHING_H_
#define PIPELINE_BATCHING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/dtype.h"
#include "pipeline/tensor.h"

namespace pipeline {

// Where padding goes: after the values, or before them.
enum class Side : uint8_t { kRight, kLeft };

// A ragged field "x" comes with the field "x:shapes".
inline constexpr std::string_view kShapesSuffix = ":shapes";

struct BatchOptions {
  // The padding value of the fields that vary in size, or of all if none does.
  // If neither this nor `pad_by_field` gives one, it is what an earlier stage
  // padded the field with, or else 0. One field's padding is seldom another's,
  // so 0 is an error if several integer fields vary, and labels need their own
  // value.
  std::optional<Scalar> pad{};
  std::map<std::string, Scalar> pad_by_field{};
  // Sizes to pad to, without the batch axis; -1 is the batch's largest.
  std::map<std::string, Shape> shapes{};
  // Rounds up each size that is the batch's largest.
  int64_t multiple_of = 1;
  std::map<std::string, int64_t> multiple_of_by_field{};
  Side side = Side::kRight;
  // Names for new fields: true sizes as int64 [B], or [B, k] for k variable
  // axes; and bool masks over the batch axis and the variable axes.
  std::map<std::string, std::string> lengths{};
  std::map<std::string, std::string> masks{};
  bool drop_remainder = false;
  // If not empty, a short batch is filled up with rows of padding, and a new
  // bool [B] field of this name marks the real rows.
  std::string valid{};
  // Fields to leave unpadded. Each becomes a vector of its rows' elements, end
  // to end, and the int64 [B, rank] field of its name and kShapesSuffix has the
  // rows' shapes. A row added by `valid` has size 0 on its variable axes.
  // Select() and Rename() take the shapes along.
  std::vector<std::string> ragged{};
  // A batch whose padded fields would take more is a ResourceExhausted.
  int64_t max_batch_bytes = int64_t{8} << 30;
};

struct BucketOptions {
  // Pads every variable axis to one less than the bucket's upper boundary, and
  // makes a record in the last bucket an error. If a callback decides the
  // fields, that is only the axes that give the length.
  bool pad_to_boundary = false;
  // A bucket leaves short once this many records have been read, counting from
  // its oldest. By default 10,000, or 8 times the sizes' sum if that is more.
  std::optional<int64_t> max_wait{};
  BatchOptions batch{};
  std::optional<int64_t> axis{};  // Of the length, if several vary.
};

// What becomes of a record that is over the budget by itself.
enum class TooLong : uint8_t { kError, kDrop, kAlone };

struct BatchByLengthOptions {
  int64_t window = 10'000;  // Records that are sorted together.
  uint64_t seed = 0;
  std::optional<int64_t> max_size{};  // Rows in a batch.
  TooLong too_long = TooLong::kError;
  // A batch is short if the budget and `max_size` have room for another row.
  // Each window has at most one such.
  BatchOptions batch{};
  std::optional<int64_t> axis{};  // Of the length, if several vary.
};

// Whether Pack() may cut a record.
enum class PackSplit : uint8_t { kNo, kYes };

// With PackSplit::kNo, what becomes of a record that is longer than a row.
enum class PackTooLong : uint8_t {
  kError,
  kTruncate,  // Only as much as fills a row is kept.
  kSplit,     // It fills whole rows, and the rest is fitted like any record.
  kDrop,      // It counts in Stats::records_dropped.
};

// A segment is a record, or the part of one that is in a row.
struct PackOptions {
  std::optional<Scalar> pad{};  // As in BatchOptions.
  std::map<std::string, Scalar> pad_by_field{};
  // Names for new int64 [length] fields: each value's index in its segment, and
  // its segment's number, from 1. Both are 0 in the padding.
  std::string positions{};
  std::string segments{};
  // Values that overwrite each segment's first.
  std::map<std::string, Scalar> first{};
  // The name for a new int32 vector: 0, and then where each segment ends, the
  // padding being one more. A batch joins those of its rows into one vector,
  // which indexes the rows laid end to end.
  std::string cumulative_lengths{};
  // With PackSplit::kNo, how many records are fitted together.
  int64_t window = 10'000;
  PackTooLong too_long = PackTooLong::kError;
};

// A segment ends after each separator, and where its record does.
struct SegmentOptions {
  // Names for new fields, as in PackOptions.
  std::string positions{};
  std::string segments{};
  std::string cumulative_lengths{};
  bool leading = false;  // A separator begins its segment instead.
};

// The label that losses leave out.
inline constexpr int64_t kIgnoredLabel = -100;

struct NextTokenOptions {
  std::string inputs = "input_ids";
  std::string targets = "targets";
  // If there are positions, segments or cumulative lengths, a segment's first
  // token is not a target, unless this is set.
  bool across_segments = false;
  // Other fields with a value for each token, to be cut as the inputs are, or
  // as the targets. A packed field of the caller's own must be in one of them.
  std::vector<std::string> with_inputs{};
  std::vector<std::string> with_targets{};
};

}  // namespace pipeline

#endif  // PIPELINE_BATCHING_H_
