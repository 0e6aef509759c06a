#include "src/formats/lines/text_source.h"

#include <map>
#include <memory>
#include <set>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/readers/scanner.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

// The sample decides the fields, so these must stay as they are.
constexpr int64_t kSampleRecords = 10'000;
constexpr size_t kSampleBytes = size_t{4} << 20;
constexpr int64_t kSampleFiles = 16;

constexpr size_t kTextScanBytes = size_t{64} << 10;
constexpr int64_t kMaxCountedBytes = int64_t{2} << 30;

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
      FailInFile(FileName(file), error);
    }
  }
  return true;
}

std::string TextSource::Place(const Address& address, std::string_view before,
                              size_t column) const {
  if (address.offset > kMaxCountedBytes || address.avoids_rereading != 0) {
    return column > 0 ? fmt::format("Column {}", column) : "In the record";
  }
  const size_t line = 1 + lines_.At(address.file, address.offset).before +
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
  for (const std::string& name : names) found.push_back(by_name[name]);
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
