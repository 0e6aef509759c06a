#include "src/formats/tar/tar_member.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "src/sharding/junk_files.h"

namespace pipeline::internal {
namespace {

// A part of a header.
struct TarField {
  size_t offset;
  size_t size;

  std::string_view In(std::string_view header) const {
    return {header.data() + offset, size};
  }
};

constexpr TarField kTarName = {0, 100};
constexpr TarField kTarSize = {124, 12};
constexpr TarField kTarChecksum = {148, 8};
constexpr size_t kTarType = 156;
constexpr TarField kTarMagic = {257, 6};
constexpr TarField kTarPrefix = {345, 155};
// In an old sparse header, and in each block of its map: whether another
// follows.
constexpr size_t kTarHeaderContinues = 482;
constexpr size_t kTarMapContinues = 504;

constexpr size_t kTarLargestSize = size_t{1} << 60;
// Far above any name, and room for the attributes that macOS stores.
constexpr size_t kTarLargestExtension = size_t{64} << 20;

std::string_view UpToNul(std::string_view text) {
  return text.substr(0, text.find('\0'));
}

std::optional<size_t> TarDigits(std::string_view digits, int base) {
  size_t number = 0;
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, number, base);
  if (result.ec != std::errc() || result.ptr != end ||
      number > kTarLargestSize) {
    return std::nullopt;
  }
  return number;
}

// Octal between blanks, or GNU's base 256 for sizes from 8 GiB.
std::optional<size_t> TarNumber(std::string_view field) {
  if (field[0] == '\x80') {
    size_t number = 0;
    for (const char byte : field.substr(1)) {
      if (number >= kTarLargestSize >> 8) return std::nullopt;
      number = number << 8 | static_cast<uint8_t>(byte);
    }
    return number;
  }
  field = UpToNul(field);
  while (field.starts_with(' ')) field.remove_prefix(1);
  while (field.ends_with(' ')) field.remove_suffix(1);
  return field.empty() ? 0 : TarDigits(field, 8);
}

// WebDataset keeps what is no sample under names like __meta__. Not every such
// folder counts, since __background__ is a class.
bool IsMetadata(std::string_view name) {
  if (name.starts_with("./")) name.remove_prefix(2);
  if (!name.starts_with("__")) return false;
  const std::string_view top = name.substr(0, name.find('/'));
  return top.ends_with("__") &&
         (top == name || top.starts_with("__meta") || top == "__index__");
}

// The checksum's own field counts as spaces.
template <typename Byte>
int64_t TarSum(std::string_view header) {
  int32_t sum = 0;
  for (size_t i = 0; i < kTarBlock; ++i) sum += static_cast<Byte>(header[i]);
  for (const char c : kTarChecksum.In(header))
    sum += ' ' - static_cast<Byte>(c);
  return sum;
}

}  // namespace

bool IsTarHeader(std::string_view bytes) {
  if (bytes.size() < kTarBlock) return false;
  const auto stored =
      static_cast<int64_t>(TarNumber(kTarChecksum.In(bytes)).value_or(0));
  // Some old writers added signed bytes.
  return stored > 0 &&
         (stored == TarSum<uint8_t>(bytes) || stored == TarSum<int8_t>(bytes));
}

bool HasTarMagic(std::string_view bytes) {
  bytes.remove_prefix(std::min(kTarMagic.offset, bytes.size()));
  return bytes.starts_with({"ustar\0", 6}) ||
         bytes.starts_with({"ustar  \0", 8});
}

// What earlier headers say about the member.
struct TarMember::Overrides {
  std::string_view name;
  std::optional<size_t> size;
  bool sparse = false;

  // Each of the records is "<its length> <key>=<value>\n".
  bool AddPax(std::string_view records) {
    while (!records.empty() && records[0] != '\0') {
      const size_t space = records.find(' ');
      const size_t length = TarDigits(records.substr(0, space), 10).value_or(0);
      const size_t equals = records.substr(0, length).find('=');
      if (length > records.size() || equals == records.npos ||
          records[length - 1] != '\n') {
        return false;
      }
      const auto key = records.substr(space + 1, equals - space - 1);
      const auto value = records.substr(equals + 1, length - equals - 2);
      if ((key == "path" && !sparse) || key == "GNU.sparse.name") name = value;
      if (key.starts_with("GNU.sparse.")) sparse = true;
      if (key == "size") {
        size = TarDigits(value, 10);
        if (!size) return false;
      }
      records.remove_prefix(length);
    }
    return true;
  }
};

TarMember::Status TarMember::ParseHeaders(std::string_view bytes, bool verify) {
  Overrides overrides;
  begin_ = 0;
  while (true) {
    if (Lacks(bytes, kTarBlock)) return Status::kShort;
    const std::string_view header = bytes.substr(begin_, kTarBlock);
    if (verify && !IsTarHeader(header)) {
      return begin_ == 0 && header.find_first_not_of('\0') == header.npos
                 ? Status::kZeros
                 : Damaged("The checksum of a member's header does not match.");
    }
    const std::optional<size_t> size = TarNumber(kTarSize.In(header));
    if (!size) return Damaged("A member's header has an impossible size.");
    size_ = *size;
    begin_ += kTarBlock;
    const char type = header[kTarType];
    if (type != 'x' && type != 'X' && type != 'L' && type != 'K') {
      for (bool more = type == 'S' && header[kTarHeaderContinues] != 0; more;
           begin_ += kTarBlock) {
        if (Lacks(bytes, kTarBlock)) return Status::kShort;
        more = bytes[begin_ + kTarMapContinues] != 0;
      }
      Describe(header, overrides);
      return Status::kParsed;
    }
    if (end() > kTarLargestExtension) {
      return Damaged("A member's extended headers claim more than 64 MiB.");
    }
    if (Lacks(bytes, Padded(size_) + kTarBlock)) return Status::kShort;
    const std::string_view contents = bytes.substr(begin_, size_);
    if (type == 'L') {
      overrides.name = UpToNul(contents);
    } else if (type != 'K' && !overrides.AddPax(contents)) {
      return Damaged("A member's PAX header is malformed.");
    }
    begin_ = end();
  }
}

void TarMember::Describe(std::string_view header, const Overrides& overrides) {
  name_ = UpToNul(kTarName.In(header));
  // GNU's magic ends in a space, and it keeps other things in the prefix.
  const std::string_view prefix = UpToNul(kTarMagic.In(header)) == "ustar"
                                      ? UpToNul(kTarPrefix.In(header))
                                      : std::string_view();
  if (!overrides.name.empty()) {
    name_ = overrides.name;
  } else if (!prefix.empty()) {
    char* next = std::copy(prefix.begin(), prefix.end(), joined_.data());
    *next++ = '/';
    name_ = {joined_.data(), std::copy(name_.begin(), name_.end(), next)};
  }
  dot_ = std::min(name_.find('.', name_.rfind('/') + 1), name_.size());

  const char type = header[kTarType];
  // Links, devices, folders and pipes have no contents, whatever their size.
  const bool empty = type >= '1' && type <= '6';
  size_ = empty ? 0 : overrides.size.value_or(size_);
  if (name_.ends_with('/') || IsJunkPath(name_) || IsMetadata(name_)) {
    kind_ = Kind::kNoData;
  } else if (type == '1' || type == '2') {
    kind_ = Kind::kLink;
  } else if (overrides.sparse || type == 'S' || type == 'M') {
    kind_ = Kind::kSparse;
  } else {
    // POSIX has a reader take a type that it does not know for a file.
    const bool other = empty || type == 'g' || type == 'V' || type == 'D';
    kind_ = other ? Kind::kNoData : Kind::kFile;
  }
}

}  // namespace pipeline::internal
