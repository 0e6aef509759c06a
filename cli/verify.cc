#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "cli/follow.h"
#include "cli/interrupt.h"
#include "cli/messages.h"
#include "cli/reading.h"
#include "cli/schema.h"
#include "cli/subcommands.h"

namespace pipeline::cli {
namespace {

bool IsSidecar(const std::string& name) {
  const std::string extension = Extension(name);
  return extension == "json" || extension == "xml" || extension == "cls";
}

// The glob that matches just these names, if it has one wildcard.
std::optional<std::string> GlobMatching(std::vector<std::string> names) {
  if (names.size() < 2) return std::nullopt;
  std::sort(names.begin(), names.end());
  std::string head = names[0];
  std::string tail = names[0];
  for (const std::string& name : names) {
    head.erase(std::ranges::mismatch(head, name).in1, head.end());
    tail.erase(tail.begin(), std::mismatch(tail.rbegin(), tail.rend(),
                                           name.rbegin(), name.rend())
                                 .first.base());
  }
  // The shard that is missing may differ in more digits than the others do.
  head.erase(head.find_last_not_of("0123456789") + 1);
  tail.erase(0, tail.find_first_not_of("0123456789"));
  if (head.find("://") != std::string::npos ||
      (head + tail).find_first_of("*?[{\\") != std::string::npos)
    return std::nullopt;
  const std::string glob = (head.empty() ? "./" : head) + "*" + tail;
  if (MatchingFiles(glob).size() != names.size()) return std::nullopt;
  return glob;
}

class Verifier {
 public:
  Verifier(const Input& input, const VerifyOptions& options)
      : input_(&input),
        options_(&options),
        progress_(static_cast<double>(input.bytes())) {
    result_.format = &input.format();
    result_.files = std::ssize(input.files());
    result_.file_bytes = input.bytes();
  }

  Verification Run() && {
    CheckShellGlob();
    if (options_->decode.raw) {
      Check(input_->files(), {});
    } else if (input_->format().records == RecordKind::kWholeFile) {
      CheckEachKind();
    } else {
      const Schema schema = InferSchema(*input_, Outliers::kReject);
      result_.notes = schema.notes;
      Check(input_->files(), schema);
    }
    return std::move(result_);
  }

 private:
  // A shell expands a glob to a list, which skips the checks that a glob gets,
  // such as for a missing shard. So this finds the glob again and checks it.
  void CheckShellGlob() {
    const std::optional<std::string> glob =
        GlobMatching(input_->options().files);
    if (!glob) return;
    try {
      ExpandFiles(*glob);
      if (input_->format().open == nullptr)
        input_->python_format().list({*glob}, input_->options().open);
    } catch (const Error& error) {
      result_.errors.push_back({error, -1});
    }
  }

  // What a training run would decode the file as. If others of its kind can be
  // decoded, one in a format that cannot is a fault.
  std::optional<Media> MediaOfFile(const FileInfo& file,
                                   const std::set<Media>& decoded) const {
    FileType type = TypeOfName(file.name);
    if (type.kind == FileKind::kUnknown && !IsSidecar(file.name)) {
      try {
        type = TypeOfContents(file, input_->options().open);
      } catch (const Error&) {
        return std::nullopt;  // Reading it reports the cause.
      }
    }
    const std::optional<Media> media = MediaOfKind(type.kind);
    const bool counts =
        media && type.sure && (type.decodable || decoded.contains(*media));
    return counts ? media : std::nullopt;
  }

  // Images often lie among captions and the like.
  void CheckEachKind() {
    std::set<Media> decoded;
    for (const FileInfo& file : input_->files()) {
      if (const auto media = MediaOfName(file.name)) decoded.insert(*media);
    }
    std::map<std::optional<Media>, std::vector<FileInfo>> kinds;
    for (const FileInfo& file : input_->files()) {
      CheckInterrupt();
      kinds[MediaOfFile(file, decoded)].push_back(file);
    }
    if (const auto rest = kinds.find(std::nullopt);
        rest != kinds.end() && kinds.size() > 1) {
      result_.notes.push_back(fmt::format(
          "{} of the files, such as '{}', are no image, audio or array, and "
          "are only read. To decode the others, leave these out of the "
          "pattern.",
          rest->second.size(), RedactUrl(rest->second[0].name)));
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
          if (!full) result_.errors.push_back({error, -1});
          if (full || file == nullptr) result_.complete = false;
          return !full;
        });
  }

  int64_t errors_left() const {
    return options_->max_errors - std::ssize(result_.errors);
  }

  Dataset Open(FileSpan files) const {
    try {
      return input_->Read(files);
    } catch (const Error& error) {
      throw OpenFailure{error};
    }
  }

  void Read(FileSpan files, const Schema& schema) {
    Dataset records = schema.Parse(Open(files));
    for (const auto& [field, media] : schema.media) {
      records = Decode(records, field, media, options_->decode);
    }
    ProgressLoader reading(records.SkipErrors(errors_left()),
                           {.threads = options_->threads}, progress_);
    const auto note_skipped = [&] {
      for (Skipped& skipped : reading.loader().skipped()) {
        result_.errors.push_back(std::move(skipped));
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
  if (options.follow.empty() && !options.read_file.root.empty())
    throw UsageError("--root needs --follow, the field that holds the paths.");
  Verification result = Verifier(input, options).Run();
  if (!options.follow.empty()) FollowPaths(input, options, result);
  return result;
}

}  // namespace pipeline::cli
