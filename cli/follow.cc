// A Dataset decodes a field in only one way, so the manifest is read once for
// each kind of file. A file is read in the pass for the kind that its name
// shows. Only one whose name shows nothing may be read in several.

#include "cli/follow.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>
#include <utility>

#include "cli/messages.h"
#include "cli/reading.h"
#include "cli/schema.h"
#include "pipeline/sniff.h"

namespace pipeline::cli {
namespace {

using Paths = std::vector<std::string>;

// What is no path becomes an empty one, which read_file refuses.
Paths PathsIn(const Tensor& value) {
  const auto texts = value.flat<std::string_view>();
  if (value.dtype() != DType::kJson) return {texts.begin(), texts.end()};
  Paths paths;
  for (const std::string_view text : texts) {
    auto json =
        nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!json.is_array()) json = nlohmann::json::array({std::move(json)});
    for (const nlohmann::json& item : json)
      paths.push_back(item.is_string() ? item.get<std::string>() : "");
  }
  return paths;
}

bool IsUnnamed(const std::string& path) {
  const std::string extension = Extension(path);
  return TypeOfName(path).kind == FileKind::kUnknown && extension != "json" &&
         extension != "xml" && extension != "cls";
}

FileType TypeOfBytes(const Element& file) {
  constexpr size_t kHead = 4096;
  return SniffFile(
      file["contents"].scalar<std::string_view>().substr(0, kHead));
}

// The paths on their way through a pass. Those that never arrive have failed,
// which tells whose a decoder's error is. Thread-safe.
class PendingPaths {
 public:
  Element Add(const std::string& path) {
    const std::lock_guard lock(mutex_);
    paths_[next_] = path;
    return {{"path", Tensor::Of(path)}, {"number", Tensor::Of(next_++)}};
  }
  std::string Remove(const Element& file) {
    const std::lock_guard lock(mutex_);
    return std::move(paths_.extract(file["number"].scalar<int64_t>()).mapped());
  }
  std::string RemoveFirst() {
    const std::lock_guard lock(mutex_);
    return paths_.empty() ? ""
                          : std::move(paths_.extract(paths_.begin()).mapped());
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, std::string> paths_;
  int64_t next_ = 0;
};

class Follower {
 public:
  Follower(const Dataset& records, std::string field,
           const VerifyOptions& options, Verification& result)
      : records_(records.Select({field}, NoLocation())),
        field_(std::move(field)),
        options_(&options),
        read_options_(options.read_file),
        result_(&result) {
    read_options_.to = "contents";
    // Refuses a field that holds no paths, and a root that is not there.
    std::ignore = records_.ReadFile(field_, options.read_file, NoLocation());
  }

  void Run() {
    SurveyNames();
    Check(std::nullopt);
    // Among images, a file with no telling name or bytes is a broken one.
    if (strays_ > 0 && !decoded_.empty()) {
      sniffed_.insert(*decoded_.begin());
      *result_->followed -= strays_;
    }
    for (const Media media : decoded_) {
      result_->decoded.emplace(field_, media);
      if (result_->complete) Check(media);
    }
  }

 private:
  using ErrorKey = std::pair<std::string, int64_t>;

  static ErrorKey KeyOf(const Error& error) {
    return {MessageWithFlags(error),
            error.place() != nullptr ? error.place()->offset : -1};
  }

  // What a training run would decode it as. If others of its kind can be
  // decoded, one in a format that cannot is a fault.
  std::optional<Media> MediaOf(const FileType& type) const {
    const std::optional<Media> media = MediaOfKind(type.kind);
    const bool counts = media && type.sure && !options_->decode.raw &&
                        (type.decodable || named_.contains(*media));
    return counts ? media : std::nullopt;
  }

  void SurveyNames() {
    ProgressBar progress(1);
    ProgressLoader reading(records_.SkipErrors(options_->max_errors),
                           {.threads = options_->threads}, progress);
    try {
      while (const std::optional<Element> record = reading.Next()) {
        for (const std::string& path : PathsIn((*record)[field_])) {
          const std::optional<Media> media = MediaOfName(path);
          if (media && !options_->decode.raw) named_.insert(*media);
          ++counts_[MediaOf(TypeOfName(path))];
        }
      }
    } catch (const Error& error) {
      listed_.insert(KeyOf(error));  // With the manifest's own errors.
    }
    for (const Skipped& skipped : reading.loader().skipped())
      of_manifest_.insert(KeyOf(skipped.error));
    decoded_ = named_;
  }

  // Its files' contents, decoded.
  Dataset Open(std::optional<Media> media, PendingPaths& pending) const {
    const bool sniffs = media && sniffed_.contains(*media);
    const auto choose = [this, media, sniffs, &pending](Element record) {
      std::vector<Element> files;
      for (const std::string& path : PathsIn(record[field_])) {
        if (MediaOf(TypeOfName(path)) == media || (sniffs && IsUnnamed(path)))
          files.push_back(pending.Add(path));
      }
      return files;
    };
    const std::vector<Field> fields = {{"path", DType::kString},
                                       {"number", DType::kInt64}};
    Dataset files = records_.FlatMap(choose, {.fields = fields}, NoLocation())
                        .ReadFile("path", read_options_, NoLocation());
    if (!media) return files;
    const auto is_of_kind = [this, media, &pending](const Element& file) {
      if (!IsUnnamed(std::string(file["path"].scalar<std::string_view>())) ||
          MediaOf(TypeOfBytes(file)).value_or(*decoded_.begin()) == media)
        return true;
      pending.Remove(file);
      return false;
    };
    if (sniffs) files = files.Filter(is_of_kind, {}, NoLocation());
    files = Decode(files, "contents", *media, options_->decode);
    return files.Select({"number"}, NoLocation());
  }

  // Without `media`, it checks the files whose names show none.
  void Check(std::optional<Media> media) {
    PendingPaths pending;
    const int64_t room = options_->max_errors - std::ssize(result_->errors);
    const int64_t limit = room + std::ssize(of_manifest_) + std::ssize(listed_);
    ProgressBar progress(0x1p60, field_);
    ProgressLoader reading(Open(media, pending).SkipErrors(limit),
                           {.threads = options_->threads}, progress);
    std::optional<Error> fatal;
    try {
      for (int64_t done = 1; const auto file = reading.Next(); ++done) {
        const std::string path = pending.Remove(*file);
        if (media || !NeedsDecoding(path, *file)) ++*result_->followed;
        progress.AddRecords(1);
        // The files' sizes are not known, so the bar goes by their number.
        if (done % 64 != 0) continue;
        progress.SetTotal(
            static_cast<double>(reading.loader().stats().bytes_read) *
            static_cast<double>(counts_[media]) / static_cast<double>(done));
      }
    } catch (const Error& error) {
      fatal = error;
    }
    for (const Skipped& skipped : reading.loader().skipped()) {
      if (!of_manifest_.contains(KeyOf(skipped.error)))
        List(skipped.error, pending.RemoveFirst());
    }
    if (!fatal) return;
    List(*fatal, "");
    result_->complete = false;
  }

  // Notes the kind of a file whose name does not show it.
  bool NeedsDecoding(const std::string& path, const Element& file) {
    const std::optional<Media> media =
        IsUnnamed(path) ? MediaOf(TypeOfBytes(file)) : std::nullopt;
    if (!media && IsUnnamed(path)) ++strays_;
    if (!media) return false;
    sniffed_.insert(*media);
    decoded_.insert(*media);
    return true;
  }

  void List(Error error, const std::string& path) {
    const bool names_file =
        std::ranges::any_of(error.parts(), [](const MessagePart& part) {
          return part.kind == MessagePart::Kind::kOp &&
                 part.text.find("ReadFile") != std::string::npos;
        });
    if (!path.empty() && !names_file && error.place() != nullptr) {
      error = Error(error.code(),
                    fmt::format("{} The file is '{}'.", error.marked_message(),
                                RedactUrl(path)),
                    *error.place());
    }
    if (!listed_.insert(KeyOf(error)).second) return;
    if (std::ssize(result_->errors) < options_->max_errors) {
      result_->errors.push_back({std::move(error)});
    } else {
      result_->complete = false;
    }
  }

  Dataset records_;
  std::string field_;
  const VerifyOptions* options_;
  ReadFileOptions read_options_;
  Verification* result_;
  // The kinds that names show, that only contents show, and both.
  std::set<Media> named_;
  std::set<Media> sniffed_;
  std::set<Media> decoded_;
  std::map<std::optional<Media>, int64_t> counts_;  // By their names' kind.
  std::set<ErrorKey> of_manifest_;                  // Every pass meets these.
  std::set<ErrorKey> listed_;
  int64_t strays_ = 0;  // Files that show no kind, by name or by bytes.
};

}  // namespace

void FollowPaths(const Input& input, const VerifyOptions& options,
                 Verification& result) {
  result.followed = 0;
  if (!result.complete) return;
  const auto own_errors = std::ssize(result.errors);
  const Dataset records =
      InferSchema(input, Outliers::kReject).Parse(input.Read());
  for (const std::string& field : options.follow) {
    if (result.complete) Follower(records, field, options, result).Run();
  }
  const auto place_of = [](const Skipped& skipped) {
    const RecordPlace* place = skipped.error.place();
    return place != nullptr
               ? std::tuple(false, place->file, place->offset, place->record)
               : std::tuple(true, std::string(), int64_t{0}, int64_t{0});
  };
  const auto first = result.errors.begin() + own_errors;
  std::stable_sort(first, result.errors.end(),
                   [&](const Skipped& a, const Skipped& b) {
                     return place_of(a) < place_of(b);
                   });
  // A record is sound only if its files are.
  for (auto each = first; each != result.errors.end(); ++each) {
    if (each->error.place() != nullptr &&
        (each == first || place_of(*each) != place_of(*std::prev(each))))
      --result.records;
  }
}

}  // namespace pipeline::cli
