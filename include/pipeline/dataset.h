// A description of a stream of records or batches, which a Loader runs.
//
// A Dataset is immutable, cheap to copy and safe to share between threads.
// Each function checks its arguments against the fields that it is given, and
// throws InvalidArgument at once if they do not fit.

#ifndef PIPELINE_DATASET_H_
#define PIPELINE_DATASET_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/compression.h"
#include "pipeline/dtype.h"
#include "pipeline/element.h"
#include "pipeline/filespec.h"
#include "pipeline/format.h"
#include "pipeline/graph.h"
#include "pipeline/location.h"
#include "pipeline/tensor.h"

namespace pipeline {

namespace internal {
class Op;
}  // namespace internal

// How to read one feature of an Example.
struct Feature {
  DType dtype = DType::kInt64;  // kInt64, kFloat32, kString or kText.
  Shape shape{};                // At most one size may be -1.
  // Stands in for a missing feature; a scalar fills a fixed shape. Without it,
  // a missing feature is an error, or empty if its size varies.
  std::optional<Tensor> default_value{};
};
using Features = std::vector<std::pair<std::string, Feature>>;

struct SequenceOptions {
  // Take a missing sequence for one with no steps, instead of an error.
  bool allow_missing = false;
  // Sequence name to the name of a new int64 [steps] field. Required for each
  // sequence whose steps vary in size, since they are padded to the largest.
  std::map<std::string, std::string> step_lengths{};
};

struct ShuffleOptions {
  uint64_t seed = 0;
};

// Where padding goes: after the values, or before them.
enum class Side : uint8_t { kRight, kLeft };

// The maps' keys are field names.
struct BatchOptions {
  // The padding value of the fields that vary in size. If neither this nor
  // `pad_by_field` gives one it is 0, unless two or more integer fields vary in
  // size: one field's padding is seldom another's, so that is an error.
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
};

class Dataset {
 public:
  explicit Dataset(std::shared_ptr<const internal::Op> op)
      : op_(std::move(op)) {}

  // Empty if they are known only once a callback has run. Mistakes in the
  // stages that follow are then reported by the Loader.
  const std::vector<Field>& fields() const;

  // Permutes each run of `window` records, differently in every epoch. It also
  // has the source permute its files and read up to 16 in turn.
  Dataset Shuffle(int64_t window, const ShuffleOptions& options = {},
                  const Location& at = Location::Current()) const;

  // Replaces the field `value` with the features.
  Dataset ParseExample(const Features& features,
                       const Location& at = Location::Current()) const;
  // Likewise. A sequence's Feature describes one step, and its field has an
  // axis of steps in front.
  Dataset ParseSequenceExample(const Features& context,
                               const Features& sequences,
                               const SequenceOptions& options = {},
                               const Location& at = Location::Current()) const;
  // Reads a bytes field as little-endian numbers. One size may be -1.
  Dataset DecodeRaw(const std::string& field, DType dtype,
                    const Shape& shape = {-1},
                    const Location& at = Location::Current()) const;

  // Stacks each `size` records, padding the axes that vary.
  Dataset Batch(int64_t size, const BatchOptions& options = {},
                const Location& at = Location::Current()) const;

  // The records of its ops, from the source on; and what the functions of the
  // same names in <pipeline/graph.h> make of them.
  std::vector<GraphOpCreation> Graph() const;
  std::string ToDot() const;
  void DumpGraph(const std::string& folder) const;

  const std::shared_ptr<const internal::Op>& op() const { return op_; }

 private:
  std::shared_ptr<const internal::Op> op_;
};

// Sources list their files at once, as ExpandFiles() does. Without a shuffle,
// records come in the order of the files.

struct ReadOptions {
  Compression compression = Compression::kAuto;
};

// The field `value`: each record's bytes, checksums verified.
Dataset ReadTFRecord(const Files& files, const ReadOptions& options = {},
                     const Location& at = Location::Current());

struct ReadFilesOptions {
  Compression compression = Compression::kNone;
};

// A record per file: `key` is its name and `value` its contents.
Dataset ReadFiles(const Files& files, const ReadFilesOptions& options = {},
                  const Location& at = Location::Current());

// The field `value`: each line's bytes, without the LF, CRLF or CR that ends it
// and without a file's UTF-8 byte-order mark. UTF-16 and UTF-32 are refused.
Dataset ReadLines(const Files& files, const ReadOptions& options = {},
                  const Location& at = Location::Current());

// What becomes of a file's last bytes, if they are too few for a record.
enum class Remainder : uint8_t { kError, kDrop };

struct ReadFixedLengthOptions {
  Remainder remainder = Remainder::kError;
  // To leave out, at each file's start and end.
  int64_t header_bytes = 0;
  int64_t footer_bytes = 0;
  Compression compression = Compression::kNone;
};

// The field `value`: each run of `record_bytes` bytes.
Dataset ReadFixedLength(const Files& files, int64_t record_bytes,
                        const ReadFixedLengthOptions& options = {},
                        const Location& at = Location::Current());

// The field `value`: the records that `format` finds.
Dataset ReadRecords(const Files& files, std::shared_ptr<const Format> format,
                    const ReadOptions& options = {},
                    const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_DATASET_H_
