#include "tests/fuzz/harness.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <protozero/pbf_writer.hpp>

#include "src/io/crc32c.h"

namespace pipeline::fuzz {

Input::Input(std::string_view bytes)
    : options_(bytes.substr(0, kOptionBytes)),
      body_(bytes.substr(options_.size())) {}

size_t Input::Pick(size_t count) {
  size_t number = 0;
  for (size_t range = 1; range < count && !options_.empty(); range <<= 8) {
    number += range * static_cast<uint8_t>(options_[0]);
    options_.remove_prefix(1);
  }
  return number % std::max<size_t>(count, 1);
}

void Input::Stretch() {
  constexpr size_t kMaxBytes = size_t{600} << 10;
  constexpr size_t kMaxCopies = 3000;
  if (!OneIn(64) || body_.empty()) return;
  const size_t begin = Pick(body_.size());
  const std::string part = body_.substr(begin, 1 + Pick(body_.size() - begin));
  std::string copies;
  for (size_t i = 0; i < kMaxCopies && copies.size() < kMaxBytes; ++i) {
    copies += part;
  }
  body_.insert(begin, copies);
}

bool Input::Damage(std::string& bytes) {
  constexpr size_t kBits = 8;
  const size_t how = Pick(4 * kBits);
  if (how < 3 * kBits - 2 || bytes.empty()) return false;
  const size_t at = Pick(bytes.size());
  if (how < 3 * kBits) {
    bytes.resize(at);
  } else {
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << how % kBits));
  }
  return true;
}

std::vector<Target>& Registration::All() {
  static std::vector<Target> targets;
  return targets;
}

void Broken(std::string_view promise, std::string_view detail) {
  std::cerr << "Broken: " << promise << ". " << detail.substr(0, 2000) << "\n";
  std::abort();
}

void CheckError(const Error& error) {
  if (error.code() == Code::kInternal || error.code() == Code::kUnknown) {
    Broken("bad input is never an internal error", error.what());
  }
}

std::string Scratch(std::string_view name) {
  struct Folder {
    Folder() { Require(mkdtemp(path.data()) != nullptr, "there is a TMPDIR"); }
    ~Folder() { std::filesystem::remove_all(path); }
    std::string path = std::filesystem::temp_directory_path() / "fuzz-XXXXXX";
  };
  static const Folder folder;
  return (folder.path + "/").append(name);
}

std::string Store(std::string_view name, std::string_view bytes) {
  std::string path = Scratch(name);
  std::remove(path.c_str());  // Some file systems flush one that is truncated.
  std::ofstream file(path, std::ios::binary);
  Require(static_cast<bool>(file << bytes << std::flush), "TMPDIR has room");
  return path;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (true) {
    parts.push_back(text.substr(0, text.find(separator)));
    if (parts.back().size() == text.size()) return parts;
    text.remove_prefix(parts.back().size() + 1);
  }
}

std::string LittleEndian(uint64_t number, size_t bytes) {
  return {reinterpret_cast<const char*>(&number), bytes};
}

std::string WireField(int number, std::string_view bytes) {
  std::string field;
  protozero::pbf_writer(field).add_bytes(number, bytes.data(), bytes.size());
  return field;
}

std::string Framed(const Strings& records) {
  std::string file;
  for (const std::string& record : records) {
    for (const std::string& part : {LittleEndian(record.size(), 8), record}) {
      file += part + LittleEndian(internal::MaskedCrc32c(part), 4);
    }
  }
  return file;
}

}  // namespace pipeline::fuzz
