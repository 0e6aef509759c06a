#include "cli/verify.h"

#include <utility>

#include "cli/reading.h"
#include "cli/schema.h"

namespace pipeline::cli {
namespace {

class Verifier {
 public:
  Verifier(const Input& input, const VerifyOptions& options)
      : input_(&input),
        options_(&options),
        progress_(static_cast<double>(input.bytes())) {
    result_.format = input.format();
    result_.files = std::ssize(input.files());
    result_.file_bytes = input.bytes();
  }

  Verification Run() && {
    if (options_->decode.raw) {
      Check(input_->files(), {});
    } else if (input_->format() == FileFormat::kFiles) {
      CheckEachKind();
    } else {
      const Schema schema = InferSchema(*input_, Outliers::kExpose);
      result_.notes = schema.notes;
      Check(input_->files(), schema);
    }
    return std::move(result_);
  }

 private:
  // Images often lie among captions and the like.
  void CheckEachKind() {
    std::map<std::optional<Media>, std::vector<FileInfo>> kinds;
    for (const FileInfo& file : input_->files()) {
      kinds[MediaOfName(file.name)].push_back(file);
    }
    for (const auto& [media, files] : kinds) {
      Schema schema;
      if (media) schema.media["value"] = *media;
      if (result_.complete) Check(files, schema);
    }
  }

  void Check(FileSpan files, const Schema& schema) {
    result_.decoded.insert(schema.media.begin(), schema.media.end());
    ReadPastErrors(
        files, [&](FileSpan some) { Read(some, schema); },
        [this](const Error& error, const FileInfo* file) {
          const bool full = errors_left() == 0;
          if (!full) result_.faults.push_back({error, -1});
          if (full || file == nullptr) result_.complete = false;
          return !full;
        });
  }

  int64_t errors_left() const {
    return options_->max_errors - std::ssize(result_.faults);
  }

  Dataset Open(FileSpan files) const {
    try {
      return input_->Read(files);
    } catch (const Error& error) {
      throw Unopened{error};
    }
  }

  void Read(FileSpan files, const Schema& schema) {
    Dataset records = schema.Parse(Open(files));
    for (const auto& [field, media] : schema.media) {
      records = Decode(records, field, media, options_->decode);
    }
    Reading reading(records.SkipErrors(errors_left()),
                    {.threads = options_->threads}, progress_);
    const auto note_skipped = [&] {
      for (Skipped& skipped : reading.loader().skipped()) {
        result_.faults.push_back(std::move(skipped));
      }
    };
    try {
      while (reading.Next()) {
        ++result_.records;
        progress_.AddRecords(1);
      }
    } catch (const Error&) {
      note_skipped();
      throw;
    }
    note_skipped();
  }

  const Input* input_;
  const VerifyOptions* options_;
  ProgressBar progress_;
  Verification result_;
};

}  // namespace

Verification Verify(const Input& input, const VerifyOptions& options) {
  return Verifier(input, options).Run();
}

}  // namespace pipeline::cli
