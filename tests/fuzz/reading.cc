#include "tests/fuzz/reading.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "src/base/text.h"
#include "src/data/tensors.h"
#include "src/readers/scanner.h"

namespace pipeline::fuzz {
namespace {

using internal::Bookmark;
using internal::Scanner;

bool BeginsWith(const Strings& rows, const Strings& start) {
  return start.size() <= rows.size() &&
         std::equal(start.begin(), start.end(), rows.begin());
}

void Append(Reading& to, const Reading& more) {
  to.rows.insert(to.rows.end(), more.rows.begin(), more.rows.end());
  to.error = more.error;
}

void RequireSame(const Reading& a, const Reading& b, std::string_view promise) {
  if (a.rows == b.rows && a.error.has_value() == b.error.has_value()) return;
  const auto describe = [](const Reading& reading) {
    return std::to_string(reading.rows.size()) + " rows, then " +
           (reading.error ? reading.error->what() : "the end") + "\n";
  };
  Broken(promise, describe(a) + describe(b));
}

void CheckRanks(const Dataset& dataset, const Reading& whole, int64_t world) {
  Reading joined;
  for (int64_t rank = 0; rank < world && !joined.error; ++rank) {
    Append(joined, ReadDataset(dataset.Shard(rank, world)));
  }
  const bool misled = joined.error && joined.error->message().find(
                                          "split_files") != std::string::npos;
  if (misled) return;
  // Ranks that share a stream take records in turn.
  Reading sorted = whole;
  std::sort(sorted.rows.begin(), sorted.rows.end());
  std::sort(joined.rows.begin(), joined.rows.end());
  if (whole.error) {
    return Require(joined.error.has_value(), "some rank meets the damage");
  }
  RequireSame(sorted, joined, "the ranks' pieces add up to the whole");
}

void CheckResume(const Dataset& dataset, const Reading& whole, Input& input) {
  Loader first = LoaderOf(dataset);
  first.StartPass();
  Reading joined = ReadOn(first, input.Pick(whole.rows.size()));
  Loader second = LoaderOf(dataset);
  second.RestoreState(first.SaveState());
  second.StartPass();
  Append(joined, ReadOn(second));
  RequireSame(whole, joined, "a resumed run goes on as the whole one did");
}

void CheckSkipping(const Dataset& dataset, const Reading& whole, Input& input) {
  const Dataset tolerant = dataset.SkipErrors(100);
  Loader loader = LoaderOf(tolerant);
  loader.StartPass();
  const Reading kept = ReadOn(loader);
  if (kept.gave_up) return;
  Require(BeginsWith(kept.rows, whole.rows), "skipping keeps the good rows");
  Require(whole.error.has_value() == (kept.error || !loader.skipped().empty()),
          "damage is thrown or listed");
  if (!kept.error) CheckResume(tolerant, kept, input);
}

void CheckIndexed(const Dataset& dataset, Reading whole) {
  std::filesystem::remove_all(Scratch("indexes"));
  Reading mixed = ReadDataset(dataset.ShuffleGlobal());
  if (whole.error) {
    return Require(mixed.error.has_value(), "an index hides no damage");
  }
  std::sort(whole.rows.begin(), whole.rows.end());
  std::sort(mixed.rows.begin(), mixed.rows.end());
  RequireSame(whole, mixed, "an index finds every record");
}

class FormatCheck {
 public:
  FormatCheck(const Format& format, std::string path, Compression compression)
      : format_(&format),
        path_(std::move(path)),
        options_{compression, kLimits} {}

  Scanner Make(size_t block_bytes) const {
    return {*format_, options_, *pool_, block_bytes};
  }

  // Notes where each record began, and where the last attempt did.
  Reading From(const Bookmark& from, size_t block_bytes,
               std::vector<Bookmark>& marks) const {
    Scanner scanner = Make(block_bytes);
    Reading reading;
    reading.error = Attempt([&] {
      scanner.Open(path_, from);
      while (true) {
        marks.push_back(scanner.Locate());
        const std::optional<std::string_view> record = scanner.Next();
        if (!record || !reading.Add(std::string(*record))) break;
      }
    });
    return reading;
  }

  // Where the piece that begins at `cut` has its first record, if anywhere.
  std::optional<int64_t> Landing(int64_t cut, size_t block_bytes) const {
    Scanner scanner = Make(block_bytes);
    scanner.set_horizon(0);
    scanner.Open(path_);
    scanner.SkipToCut(cut);
    if (!scanner.is_open()) return std::nullopt;
    return scanner.bookmark().offset;
  }

  // It ends, since each skip must advance.
  void SkipAllDamage() const {
    Scanner scanner = Make(1);
    scanner.Open(path_);
    for (Reading reading; scanner.is_open() && !reading.gave_up;) {
      const auto error = Attempt(
          [&] { reading.Add(std::string(scanner.Next().value_or(""))); });
      if (error && (error->code() != Code::kDataLoss || !scanner.SkipDamage()))
        break;
    }
  }

 private:
  const Format* format_;
  std::string path_;
  ReadOptions options_;
  std::shared_ptr<internal::BufferPool> pool_ =
      std::make_shared<internal::BufferPool>(0);
};

}  // namespace

bool Reading::Add(std::string row) {
  constexpr size_t kMaxBytes = size_t{2} << 20;
  constexpr size_t kBytesPerRow = 256;
  bytes_ += row.size() + kBytesPerRow;
  rows.push_back(std::move(row));
  gave_up = bytes_ > kMaxBytes;
  return !gave_up;
}

std::string Flatten(const Tensor& tensor) {
  if (tensor.size() == 0) return "";
  if (!IsString(tensor.dtype())) {
    return {static_cast<const char*>(tensor.data()), tensor.byte_size()};
  }
  std::string flat;
  for (const std::string_view string : tensor.flat<std::string_view>()) {
    flat += string;
  }
  return flat;
}

Loader LoaderOf(const Dataset& dataset) {
  return Loader(dataset, {.executor = ThreadExecutor(1),
                          .on_warning = [](const std::string&) {}});
}

Reading ReadOn(Loader& loader, size_t most) {
  Reading reading;
  reading.error = Attempt([&] {
    while (reading.rows.size() < most) {
      const std::optional<Element> element = loader.Next();
      if (!element) break;
      std::string row;
      for (const Field& field : element->fields()) {
        const std::string flat = Flatten((*element)[field.name]);
        // A name is given as it is stored, as a folder's listing gives it.
        Require(field.dtype < DType::kText || field.name == "__key__" ||
                    internal::IsUtf8(flat),
                "text is UTF-8");
        row += flat + '\x1f';
      }
      if (!reading.Add(std::move(row))) break;
    }
  });
  return reading;
}

Reading ReadDataset(const Dataset& dataset) {
  Loader loader = LoaderOf(dataset);
  loader.StartPass();
  return ReadOn(loader);
}

Reading CheckDataset(const Dataset& dataset, Input& input) {
  Reading whole = ReadDataset(dataset);
  if (whole.gave_up) return whole;
  const auto error = Attempt([&] {
    const size_t way = input.Pick(10);
    if (way == 5 || way == 6) CheckRanks(dataset, whole, 2 + input.Pick(4));
    if (way == 7) CheckResume(dataset, whole, input);
    if (way == 8) CheckSkipping(dataset, whole, input);
    if (way == 9) CheckIndexed(dataset, whole);
  });
  if (error) Broken("a source can be read in every way", error->what());
  return whole;
}

Reading CheckFormat(const std::shared_ptr<const Format>& format,
                    std::string_view bytes, Compression compression,
                    bool exact_cuts, Input& input) {
  constexpr size_t kBlockBytes = size_t{32} << 10;
  const std::string path = Store("records", bytes);
  const FormatCheck check(*format, path, compression);
  std::vector<Bookmark> marks;
  Reading whole = check.From({}, kBlockBytes, marks);
  if (whole.gave_up || marks.empty()) return whole;

  const size_t small = 1 + input.Pick(64);
  const size_t first = input.Pick(marks.size());
  std::vector<Bookmark> unused;
  Reading joined;
  joined.rows.assign(whole.rows.begin(), whole.rows.begin() + first);
  Append(joined, check.From(marks[first], small, unused));
  RequireSame(whole, joined, "reading can start again at any record");

  if (const int64_t cut = input.Pick(bytes.size()); format->CanSplit()) {
    const std::optional<int64_t> at = check.Landing(cut, small);
    Require(at == check.Landing(cut, kBlockBytes),
            "where a cut lands depends only on the file");
    const auto is_there = [&](Bookmark mark) { return mark.offset == at; };
    Require(!exact_cuts || !at || whole.error ||
                std::any_of(marks.begin(), marks.end(), is_there),
            "a cut lands on a record's start");
  }
  if (whole.error) Attempt([&] { check.SkipAllDamage(); });
  if (input.OneIn(8)) {
    CheckDataset(ReadRecords(path, format, {compression, kLimits}), input);
  }
  return whole;
}

}  // namespace pipeline::fuzz
