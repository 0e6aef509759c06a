#include "src/sources/text_source.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <set>

#include "src/core/default_value.h"
#include "src/core/fail.h"
#include "src/readers/scanner.h"
#include "src/readers/text_scan.h"

namespace pipeline::internal {
namespace {

// The sample decides the fields, so these must stay as they are.
constexpr int64_t kSampleRecords = 10'000;
constexpr size_t kSampleBytes = size_t{4} << 20;
constexpr int64_t kSampleFiles = 16;

constexpr size_t kTextScanBytes = size_t{64} << 10;
constexpr int64_t kMostCountedBytes = int64_t{2} << 30;

// The parts grow, so that an early error is placed quickly, and many late ones
// in a compressed file do not each decompress it again.
int64_t LinePartSize(int64_t offset) {
  return static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(offset, 1 << 18, 1 << 24)));
}

}  // namespace

bool TextSource::Sample(
    const std::function<bool(const Address&, std::string_view)>& visit) const {
  const auto pool = std::make_shared<BufferPool>(4 * kTextScanBytes);
  int64_t records = 0;
  size_t bytes = 0;
  for (int64_t file = 0; file < std::ssize(*files()); ++file) {
    if (file >= kSampleFiles && records > 0) return false;
    Scanner scanner(format(), options(), *pool, kTextScanBytes);
    try {
      OpenFile(scanner, file);
      while (true) {
        const Address address = AddressOf(file, scanner.Locate());
        const std::optional<std::string_view> record = scanner.Next();
        if (!record) break;
        bytes += record->size();
        if (!visit(address, *record) || ++records == kSampleRecords ||
            bytes >= kSampleBytes) {
          return false;
        }
      }
    } catch (const Error& error) {
      // A fault of the data is met again, in its turn, when it is read.
      const bool lasting =
          error.code() == Code::kDataLoss ||
          error.code() == Code::kInvalidArgument ||
          (error.code() == Code::kResourceExhausted && scanner.is_open());
      if (lasting && records > 0) return false;
      Fail(error.code(), "{}: {}", Quote(FileName(file)), error.message());
    }
  }
  return true;
}

bool TextSource::Scan(
    int64_t file, int64_t offset,
    const std::function<bool(std::string_view)>& visit) const {
  const auto pool = std::make_shared<BufferPool>(0);
  Stream stream(Info(file), options(), format(), {}, *pool);
  std::string part(kTextScanBytes, '\0');
  try {
    stream.Skip(offset);
    while (const size_t size = stream.Read(part)) {
      if (!visit({part.data(), size})) return false;
    }
  } catch (const Error& error) {
    if (error.code() != Code::kDataLoss || stream.offset() == 0) throw;
  }
  return true;
}

std::shared_ptr<const TextSource::LineEnds> TextSource::LineEndsAround(
    int64_t file, int64_t offset) const {
  constexpr size_t kMostRecent = 24;
  auto ends = std::make_shared<LineEnds>(
      LineEnds{file, offset - offset % LinePartSize(offset)});
  const int64_t end = ends->begin + LinePartSize(offset);
  int64_t at = 0;
  int64_t lines = 0;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& known : recent_) {
      if (known->file == file && known->begin == ends->begin) return known;
    }
    lines_before_[{file, 0}] = 0;
    const auto known =
        std::prev(lines_before_.upper_bound({file, ends->begin}));
    at = known->first.second;
    lines = known->second;
  }

  // From a byte earlier, to know an LF that belongs to a CR.
  bool lead_in = at > 0;
  char previous = '\0';
  std::map<std::pair<int64_t, int64_t>, int64_t> passed;
  Scan(file, lead_in ? at - 1 : 0, [&](std::string_view text) {
    if (std::exchange(lead_in, false)) {
      previous = text[0];
      text.remove_prefix(1);
    }
    while (!text.empty() && at < end) {
      const int64_t size = LinePartSize(at);
      const std::string_view part = text.substr(0, size - at % size);
      for (size_t i = FindAny(part, 0, '\n', '\r'); i != kNotFound;
           i = FindAny(part, i + 1, '\n', '\r')) {
        if (part[i] == '\n' && (i > 0 ? part[i - 1] : previous) == '\r')
          continue;
        ++lines;
        if (at >= ends->begin)
          ends->offsets.push_back(at + static_cast<int64_t>(i));
      }
      previous = part.back();
      text.remove_prefix(part.size());
      at += std::ssize(part);
      if (at % size == 0) passed[{file, at}] = lines;
    }
    return at < end;
  });
  ends->earlier = lines - std::ssize(ends->offsets);

  const std::lock_guard lock(mutex_);
  lines_before_.merge(passed);
  if (recent_.size() == kMostRecent) recent_.pop_back();
  recent_.push_front(ends);
  return ends;
}

std::string TextSource::Place(const Address& address, std::string_view before,
                              size_t column) const {
  if (address.offset > kMostCountedBytes || address.avoids_rereading != 0) {
    return column > 0 ? fmt::format("Column {}", column) : "In the record";
  }
  const auto ends = LineEndsAround(address.file, address.offset);
  const auto next = std::lower_bound(ends->offsets.begin(), ends->offsets.end(),
                                     address.offset);
  const size_t line = 1 + ends->earlier + (next - ends->offsets.begin()) +
                      CountLineEnds(before);
  return column > 0 ? fmt::format("Line {}, column {}", line, column)
                    : fmt::format("Line {}", line);
}

std::vector<std::string> WantedNames(const Features& features,
                                     const std::vector<std::string>& columns) {
  if (columns.size() == 1 && columns[0] == "*") return {};
  std::vector<std::string> names = columns;
  std::set<std::string_view> seen(columns.begin(), columns.end());
  if (seen.size() < columns.size()) {
    FailArgument("The option columns has a name twice.");
  }
  for (const auto& [name, feature] : features) {
    if (columns.empty()) {
      names.push_back(name);
    } else if (!seen.contains(name)) {
      FailArgument("The feature {} is not among the columns.", Quote(name));
    }
  }
  return names;
}

void AddFeatureNames(const Features& features,
                     std::vector<std::string>& names) {
  const std::set<std::string> known(names.begin(), names.end());
  for (const auto& [name, feature] : features) {
    if (!known.contains(name)) names.push_back(name);
  }
}

std::vector<const Feature*> FindFeatures(
    const Features& features, const std::vector<std::string>& names) {
  std::map<std::string_view, const Feature*> by_name;
  for (const auto& [name, feature] : features) by_name.emplace(name, &feature);
  std::vector<const Feature*> found;
  found.reserve(names.size());
  for (const std::string& name : names) {
    const auto entry = by_name.find(name);
    found.push_back(entry == by_name.end() ? nullptr : entry->second);
  }
  return found;
}

Schema SchemaOf(const ColumnSpecs& specs) {
  Schema schema;
  for (const ColumnSpec& spec : specs) schema.push_back(spec.field);
  return schema;
}

std::string DescribeSpecs(const ColumnSpecs& specs) {
  return Join(specs, [](const ColumnSpec& spec) {
    if (!spec.fallback) return FieldString(spec.field);
    return FieldString(spec.field) + DescribeDefault(*spec.fallback);
  });
}

}  // namespace pipeline::internal
