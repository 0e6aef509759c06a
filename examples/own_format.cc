// A file format of your own, read by a Loader and by a Reader.
//
// Usage: own_format FOLDER. It writes its data there, and fails unless both
// read what was written.

#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/error.h"
#include "pipeline/files.h"
#include "pipeline/format.h"
#include "pipeline/loader.h"
#include "pipeline/reader.h"

namespace {

// Each record is a byte that gives its length, and then that many bytes.
class ShortStrings : public pipeline::Format {
 public:
  std::string Name() const override { return "ShortStrings"; }

  std::optional<std::string_view> Next(
      pipeline::ByteReader& in) const override {
    const std::string_view head = in.Peek(1);
    if (head.empty()) return std::nullopt;
    const size_t length = static_cast<uint8_t>(head[0]);
    const std::string_view bytes = in.Peek(1 + length);
    if (bytes.size() < 1 + length) {
      throw pipeline::Error(pipeline::Code::kDataLoss,
                            "The file ends inside a string.");
    }
    in.Skip(1 + length);
    return bytes.substr(1, length);
  }
};

using Strings = std::vector<std::string>;

Strings WithLoader(const std::string& file) {
  Strings strings;
  const auto format = std::make_shared<ShortStrings>();
  pipeline::Loader loader(pipeline::ReadRecords(file, format).Batch(2));
  for (pipeline::Element& batch : loader) {
    const auto values = batch["value"].flat<std::string_view>();
    strings.insert(strings.end(), values.begin(), values.end());
  }
  return strings;
}

Strings WithReader(const std::string& file) {
  Strings strings;
  pipeline::FIFOQueue filenames({pipeline::DType::kString});
  filenames.Enqueue({pipeline::Tensor::Of(file)});
  filenames.Close();
  pipeline::Reader reader(std::make_shared<ShortStrings>());
  while (const auto record = reader.Read(filenames)) {
    strings.emplace_back(record->value.scalar<std::string_view>());
  }
  return strings;
}

// The library adds the file, record and offset to a format's error.
bool ReportsTheCut(const std::string& file, int64_t record) {
  try {
    WithLoader(file);
    return false;
  } catch (const pipeline::Error& error) {
    std::cout << "A cut file gives: " << error.what() << "\n";
    return error.place() != nullptr && error.place()->record == record;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "Usage: own_format FOLDER\n";
    return 2;
  }
  const Strings words = {"one", "", "three", "four", "five"};
  std::string bytes;
  for (const std::string& word : words) {
    bytes += static_cast<char>(word.size()) + word;
  }
  const std::string file = std::string(argv[1]) + "/words";
  pipeline::WriteFile(file, bytes);
  pipeline::WriteFile(file + ".cut", bytes.substr(0, bytes.size() - 1));
  const bool same = WithLoader(file) == words && WithReader(file) == words;
  std::cout << (same ? "Both read every record.\n" : "The records differ.\n");
  return same && ReportsTheCut(file + ".cut", 4) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
