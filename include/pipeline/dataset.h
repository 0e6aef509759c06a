// A description of a stream of records or batches, which a Loader runs.
//
// A Dataset is immutable, cheap to copy and safe to share between threads.
// Each function checks its arguments against the fields that it is given, and
// throws InvalidArgument at once if they do not fit.

#ifndef PIPELINE_DATASET_H_
#define PIPELINE_DATASET_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "pipeline/audio.h"
#include "pipeline/augment.h"
#include "pipeline/batching.h"
#include "pipeline/callbacks.h"
#include "pipeline/compression.h"
#include "pipeline/dtype.h"
#include "pipeline/element.h"
#include "pipeline/filespec.h"
#include "pipeline/format.h"
#include "pipeline/graph.h"
#include "pipeline/location.h"
#include "pipeline/media.h"
#include "pipeline/mixup.h"
#include "pipeline/queue.h"
#include "pipeline/source_options.h"
#include "pipeline/tensor.h"
#include "pipeline/tokenizer.h"
#include "pipeline/transform.h"

namespace pipeline {

namespace internal {
class Op;
struct Access;
struct Call;
}  // namespace internal

// How to read one feature of an Example, or one column of a table.
struct Feature {
  // An Example holds kInt64, kFloat32 and strings.
  DType dtype = DType::kInt64;
  Shape shape{};  // In an Example, at most one size may be -1.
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

// For SplitOptions::by: a record's file's place in the list, and its offset.
struct ByPosition {};
inline constexpr ByPosition kPosition;

struct SplitOptions {
  uint64_t seed = 0;
  // What decides a record's part: a field's name, or kPosition. By default it
  // is the record's content as its source gave it, without names, paths or
  // labels of folders, so that only an edited record can move.
  std::variant<std::monostate, std::string, ByPosition> by{};
};

struct SkipOptions {
  // After a random order, other records are skipped in each epoch, so they are
  // not held out. That is an error, unless this is set.
  bool allow_shuffled = false;
};

// What a field means to later stages, whatever it is renamed to.
enum class FieldRole : uint8_t {
  kValues,
  kPacked,  // A row holds several records.
  kRowMask,
  kCumulativeLengths,
  kTargets,  // Labels that NextToken() has shifted.
};

// A field's length is the size of its only axis, or of its one axis that
// varies. Otherwise `axis` must say which.
struct TruncateOptions {
  std::optional<int64_t> axis{};
};

struct LengthBounds {
  int64_t min = 0;
  std::optional<int64_t> max{};
  std::optional<int64_t> axis{};  // As in TruncateOptions.
};

struct ReadFileOptions {
  std::string to{};  // A new field for the contents. By default, the path's.
  // The folder or URL that paths are relative to, and may not leave.
  std::string root{};
  // A record whose files take more is a ResourceExhausted.
  int64_t max_record_bytes = int64_t{2} << 30;
};

// A stage leaves its input as it is, so its result must be used.
class [[nodiscard]] Dataset {
 public:
  // Empty if they are known only once a callback has run. Mistakes in the
  // stages that follow are then reported by the Loader.
  const std::vector<Field>& fields() const;
  // The roles other than kValues, by name. They are known even if the fields
  // are not, and a field that has been dropped is still listed.
  std::map<std::string, FieldRole> roles() const;

  // Permutes each run of `window` records, differently in every epoch. It also
  // has the sources read several parts in turn, each from a random place.
  Dataset Shuffle(int64_t window, const ShuffleOptions& options = {},
                  const Location& at = Location::Current()) const;

  // Permutes all of a source's records, differently in every epoch. Only stages
  // that keep each record in its place may come between the source and this.
  // Files are indexed on first use: see <pipeline/index.h>.
  Dataset ShuffleGlobal(const ShuffleOptions& options = {},
                        const Location& at = Location::Current()) const;
  // This rank's records: each goes to exactly one of `world` ranks, which read
  // about equal shares of the bytes. It must come before Shuffle(), or after
  // ShuffleGlobal(). Shard(0, 1) fits anywhere, and says that the caller
  // divides or replicates the data.
  Dataset Shard(int64_t rank, int64_t world,
                const Location& at = Location::Current()) const;

  // Parts that hold the given shares of the records, as near as chance has it.
  // A record is in the same part in every epoch, and equal records in one.
  [[nodiscard]] std::vector<Dataset> Split(
      const std::vector<double>& weights, const SplitOptions& options = {},
      const Location& at = Location::Current()) const;
  // `n` times, or for ever. Each repetition is shuffled anew.
  Dataset Repeat(std::optional<int64_t> n = std::nullopt,
                 const Location& at = Location::Current()) const;
  Dataset Take(int64_t n, const Location& at = Location::Current()) const;
  Dataset Skip(int64_t n, const SkipOptions& options = {},
               const Location& at = Location::Current()) const;
  // Drops up to `limit` damaged records per epoch, which Loader::skipped()
  // lists. A callback's exception and an I/O failure are not damage. It must
  // come before any batching.
  Dataset SkipErrors(int64_t limit,
                     const Location& at = Location::Current()) const;

  // Callbacks: see <pipeline/callbacks.h>. The result replaces the record.
  Dataset Map(std::function<Element(Element)> function,
              const CallbackOptions& options = {},
              const Location& at = Location::Current()) const;
  Dataset FlatMap(std::function<std::vector<Element>(Element)> function,
                  const CallbackOptions& options = {},
                  const Location& at = Location::Current()) const;
  Dataset Filter(std::function<bool(const Element&)> keep,
                 const CallbackOptions& options = {},
                 const Location& at = Location::Current()) const;
  // Also gets a random number, fixed by the seed, the epoch and the record's
  // place, to seed a generator with.
  Dataset RandomMap(std::function<Element(Element, uint64_t random)> function,
                    const RandomMapOptions& options = {},
                    const Location& at = Location::Current()) const;
  // Gets `size` records, or fewer in the last call, and returns any number.
  Dataset MapMany(
      std::function<std::vector<Element>(std::vector<Element>)> function,
      int64_t size, const CallbackOptions& options = {},
      const Location& at = Location::Current()) const;

  // A native stage of your own: see <pipeline/transform.h>.
  Dataset Apply(std::shared_ptr<const Transform> transform,
                const Location& at = Location::Current()) const;

  // Keeps the records whose length is within the bounds, which are included. A
  // scalar string's length is its bytes, and a scalar number's is its value.
  Dataset FilterLength(const std::string& field, const LengthBounds& bounds,
                       const Location& at = Location::Current()) const;
  Dataset FilterLength(const std::string& field, double min, double max,
                       const Location& at = Location::Current()) const;
  // Cuts the fields to at most `length`.
  Dataset Truncate(const std::vector<std::string>& fields, int64_t length,
                   const TruncateOptions& options = {},
                   const Location& at = Location::Current()) const;
  // Floats round to nearest, and towards zero if they become integers. A value
  // beyond the new type's range is an error. Bytes, str and the text of json
  // convert to each other.
  Dataset Cast(const std::string& field, DType dtype,
               const Location& at = Location::Current()) const;
  // Mirrors a uint8 image, [H, W, C] or [H, W], from left to right, by chance.
  Dataset RandomFlip(const std::string& field,
                     const RandomFlipOptions& options = {},
                     const Location& at = Location::Current()) const;
  // Makes such an image the float32 (value / 255 - mean) / stddev, with one
  // mean and deviation per channel, or one for all. NormalizeOptions::scale
  // says when it is not divided by 255. Just before a batching stage, this,
  // RandomFlip() and a Cast() that widens are done as the batch is filled, on
  // the Loader's device.
  Dataset Normalize(const std::string& field, const std::vector<double>& mean,
                    const std::vector<double>& stddev,
                    const NormalizeOptions& options = {},
                    const Location& at = Location::Current()) const;
  // Keeps only these fields, in this order.
  Dataset Select(const std::vector<std::string>& fields,
                 const Location& at = Location::Current()) const;
  // Old names to new ones.
  Dataset Rename(const std::map<std::string, std::string>& names,
                 const Location& at = Location::Current()) const;

  // The contents, as bytes, of the path or URL that a field holds, or of each
  // in a list. Stages after it that only choose rows, such as Shuffle(), are
  // done before it. A missing file is damage.
  Dataset ReadFile(const std::string& field,
                   const ReadFileOptions& options = {},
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
  // Makes a text, of str or of bytes in UTF-8, into its ids: int64 [-1].
  Dataset Tokenize(const std::string& field, const Tokenizer& tokenizer,
                   const TokenizeOptions& options = {},
                   const Location& at = Location::Current()) const;
  // Reads a bytes field as a .npy file.
  Dataset DecodeNpy(const std::string& field,
                    const DecodeNpyOptions& options = {},
                    const Location& at = Location::Current()) const;
  // WAV, FLAC, MP3, Ogg and more, as float32 frames by channels.
  Dataset DecodeAudio(const std::string& field,
                      const DecodeAudioOptions& options = {},
                      const Location& at = Location::Current()) const;
  // Makes one channel of samples into float32 frames by mel bands.
  Dataset LogMel(const std::string& field, const LogMelOptions& options = {},
                 const Location& at = Location::Current()) const;
  // Covers random runs of such features' frames, and of their bands.
  Dataset SpecAugment(const std::string& field,
                      const SpecAugmentOptions& options = {},
                      const Location& at = Location::Current()) const;
  // JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF, by default as uint8 height by
  // width by RGB. Of a JPEG, only what the geometric stages right after it need
  // is decoded.
  Dataset DecodeImage(const std::string& field,
                      const DecodeImageOptions& options = {},
                      const Location& at = Location::Current()) const;
  // See <pipeline/media.h> for these four.
  Dataset Resize(const std::string& field, const ResizeOptions& options,
                 const Location& at = Location::Current()) const;
  // Pads a smaller image with zeros.
  Dataset CenterCrop(const std::string& field, ImageSize size,
                     const CenterCropOptions& options = {},
                     const Location& at = Location::Current()) const;
  // Keeps a part at a random place, after any padding.
  Dataset RandomCrop(const std::string& field, ImageSize size,
                     const RandomCropOptions& options = {},
                     const Location& at = Location::Current()) const;
  // Resizes a part of random area and aspect ratio, another in every epoch.
  Dataset RandomResizedCrop(const std::string& field, ImageSize size,
                            const RandomResizedCropOptions& options = {},
                            const Location& at = Location::Current()) const;
  // See <pipeline/augment.h> for these six.
  Dataset ColorJitter(const std::string& field,
                      const ColorJitterOptions& options,
                      const Location& at = Location::Current()) const;
  // The image keeps its channels.
  Dataset RandomGrayscale(const std::string& field,
                          const RandomGrayscaleOptions& options = {},
                          const Location& at = Location::Current()) const;
  // Both sides of the kernel are odd.
  Dataset GaussianBlur(const std::string& field, ImageSize kernel_size,
                       const GaussianBlurOptions& options = {},
                       const Location& at = Location::Current()) const;
  // Applies `num_ops` of 14 operations, each drawn at random.
  Dataset RandAugment(const std::string& field, int64_t num_ops = 2,
                      int64_t magnitude = 9,
                      const AutoAugmentOptions& options = {},
                      const Location& at = Location::Current()) const;
  // Applies one, of a random magnitude, from TrivialAugment's wide ranges.
  Dataset TrivialAugment(const std::string& field,
                         const AutoAugmentOptions& options = {},
                         const Location& at = Location::Current()) const;
  // It also takes floats, in either layout.
  Dataset RandomErase(const std::string& field,
                      const RandomEraseOptions& options = {},
                      const Location& at = Location::Current()) const;
  // Reads a bytes field as little-endian numbers. One size may be -1.
  Dataset DecodeRaw(const std::string& field, DType dtype,
                    const Shape& shape = {-1},
                    const Location& at = Location::Current()) const;

  // Stacks each `size` records, padding the axes that vary.
  Dataset Batch(int64_t size, const BatchOptions& options = {},
                const Location& at = Location::Current()) const;
  // Batches records of similar length: the largest size that `fields` have on
  // their axes that vary. Bucket i takes lengths from boundaries[i - 1] up
  // to but excluding boundaries[i], and leaves when it has sizes[i] records.
  Dataset Bucket(const std::vector<std::string>& fields,
                 const std::vector<int64_t>& boundaries,
                 const std::vector<int64_t>& sizes,
                 const BucketOptions& options = {},
                 const Location& at = Location::Current()) const;
  // Sorts each window of records by that length, and makes batches whose rows
  // times padded length are at most `budget`. It gives them in random order.
  Dataset BatchByLength(const std::vector<std::string>& fields, int64_t budget,
                        const BatchByLengthOptions& options = {},
                        const Location& at = Location::Current()) const;
  // The fields of these two may also be scalar numbers, such as a duration. The
  // batches are then chosen before the files are read and decoded, and the
  // limits may have fractions.
  template <std::floating_point T>
  Dataset Bucket(const std::vector<std::string>& fields,
                 const std::vector<T>& boundaries,
                 const std::vector<int64_t>& sizes,
                 const BucketOptions& options = {},
                 const Location& at = Location::Current()) const {
    return BucketByValue(fields, {boundaries.begin(), boundaries.end()}, sizes,
                         options, at);
  }
  template <std::floating_point T>
  Dataset BatchByLength(const std::vector<std::string>& fields, T budget,
                        const BatchByLengthOptions& options = {},
                        const Location& at = Location::Current()) const {
    return BatchByValue(fields, budget, options, at);
  }
  // Mixes the images of each batch in pairs, and makes their labels float32
  // [B, classes]. See <pipeline/mixup.h>. Rows of padding, and those labelled
  // kIgnoredLabel, take no part, and get labels of zeros.
  Dataset Mixup(const std::string& field, const std::string& labels,
                const MixupOptions& options = {},
                const Location& at = Location::Current()) const;
  // Joins records along their first axis into rows of `length`: in order if it
  // may cut them, and otherwise by best fit within a window, a longer record
  // being an error by default. `fields` must name every field. A scalar is
  // repeated for each value of its record.
  Dataset Pack(const std::vector<std::string>& fields, int64_t length,
               PackSplit split, const PackOptions& options = {},
               const Location& at = Location::Current()) const;
  // Adds the positions, segments or cumulative lengths of the documents in a
  // row of tokens, which the token `separator` divides.
  Dataset Segment(const std::string& field, int64_t separator,
                  const SegmentOptions& options,
                  const Location& at = Location::Current()) const;
  // Replaces a row of tokens by the inputs, which lack the last, and the
  // targets, which lack the first. A target is kIgnoredLabel in padding. If
  // there is a field `labels`, the targets are made of that, and replace it.
  Dataset NextToken(const std::string& field,
                    const NextTokenOptions& options = {},
                    const Location& at = Location::Current()) const;

  // The records of its ops, from the source on; and what the functions of the
  // same names in <pipeline/graph.h> make of them.
  std::vector<GraphOpCreation> Graph() const;
  std::string ToDot() const;
  void DumpGraph(const std::string& folder) const;

 private:
  friend struct internal::Access;

  explicit Dataset(std::shared_ptr<const internal::Op> op)
      : op_(std::move(op)) {}

  Dataset BucketByValue(const std::vector<std::string>& fields,
                        const std::vector<double>& boundaries,
                        const std::vector<int64_t>& sizes,
                        const BucketOptions& options, const Location& at) const;
  Dataset BatchByValue(const std::vector<std::string>& fields, double budget,
                       const BatchByLengthOptions& options,
                       const Location& at) const;

  std::shared_ptr<const internal::Op> op_;
  std::shared_ptr<const internal::Call> call_;  // If a binding made it.
};

// Sources list their files at once, as ExpandFiles() does. Without a shuffle,
// records come in the order of the files.

// The field `value`: each record's bytes, checksums verified.
Dataset ReadTFRecord(const Files& files, const ReadOptions& options = {},
                     const Location& at = Location::Current());

struct ReadFilesOptions {
  // If not empty, a new int64 field of this name holds the file's class: the
  // index of its folder's name in FindClasses().
  std::string label{};
  // In place of those. The nearest such folder above a file is then its class.
  std::vector<std::string> classes{};
  Compression compression = Compression::kNone;
  SourceOptions source{};
};

// A record per file: `key` is its name and `value` its contents. A folder
// stands for all the files below it.
Dataset ReadFiles(const Files& files, const ReadFilesOptions& options = {},
                  const Location& at = Location::Current());
// The names of the folders that those files lie in, sorted.
std::vector<std::string> FindClasses(const Files& files);

struct ReadLinesOptions {
  Compression compression = Compression::kAuto;
  SourceOptions source{};
  // A name that iconv knows, of an encoding to convert from.
  std::string encoding{};
};

// The field `value`: each line's bytes, without the LF, CRLF or CR that ends
// it. A byte-order mark is left out, and its encoding becomes UTF-8.
Dataset ReadLines(const Files& files, const ReadLinesOptions& options = {},
                  const Location& at = Location::Current());

// What becomes of a file's last bytes, if they are too few for a record.
enum class Remainder : uint8_t { kError, kDrop };

struct ReadFixedLengthOptions {
  Remainder remainder = Remainder::kError;
  // To leave out, at each file's start and end.
  int64_t header_bytes = 0;
  int64_t footer_bytes = 0;
  Compression compression = Compression::kNone;
  SourceOptions source{};
};

// The field `value`: each run of `record_bytes` bytes.
Dataset ReadFixedLength(const Files& files, int64_t record_bytes,
                        const ReadFixedLengthOptions& options = {},
                        const Location& at = Location::Current());

// The field `value`: the records that `format` finds.
Dataset ReadRecords(const Files& files, std::shared_ptr<const Format> format,
                    const ReadOptions& options = {},
                    const Location& at = Location::Current());

// A record for each index of the arrays' first axis. The arrays are shared, so
// do not write to them afterwards.
Dataset FromArrays(const Element& arrays,
                   const Location& at = Location::Current());

// Each pass calls `make_generator`, and then its result until that gives
// nothing. Resuming runs it up to the saved position. `concurrency` must be 1.
using Generator = std::function<std::optional<Element>()>;
Dataset FromIterable(std::function<Generator()> make_generator,
                     const CallbackOptions& options = {},
                     const Location& at = Location::Current());

// The queue's elements, with a name for each component, until it is closed and
// drained. What a Loader has read ahead and not handed out goes back to the
// queue's front when the pass ends. It is in no saved state.
Dataset FromQueue(const Queue& queue, const std::vector<std::string>& names,
                  const Location& at = Location::Current());

// These two need inputs with the same names, dtypes and ranks. A size in which
// they differ becomes one that varies.

Dataset Concatenate(const std::vector<Dataset>& datasets,
                    const Location& at = Location::Current());

// When a pass of a mix ends.
enum class Until : uint8_t {
  // When each input has ended once. One that ends earlier starts again, so the
  // weights always hold.
  kAllSeen,
  kAll,    // Likewise, but one that has ended is left out.
  kFirst,  // With the first input to end.
};

struct MixOptions {
  uint64_t seed = 0;
  Until until = Until::kAllSeen;
  // If not empty, a new int64 field of this name holds the input's index.
  std::string source{};
  // One per input, or none. An input's order then follows its name and not its
  // place, and the statistics show it.
  std::vector<std::string> names{};
  // If not empty, the weights are shares of this field's length, as of tokens.
  // Inputs then take turns, so that each is always within a record of its
  // share.
  std::string by{};
};

// Draws each element from an input, with chances in proportion to the weights.
// Under Repeat() or LoaderOptions::steps, the inputs go on from where they
// were.
Dataset Mix(const std::vector<Dataset>& datasets,
            const std::vector<double>& weights, const MixOptions& options = {},
            const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_DATASET_H_
