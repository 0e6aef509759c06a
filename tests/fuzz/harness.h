// What the fuzz targets share. A target runs one input, and stops the program
// if a promise is broken. main.cc checks what it throws, and its memory and
// time.

#ifndef PIPELINE_TESTS_FUZZ_HARNESS_H_
#define PIPELINE_TESTS_FUZZ_HARNESS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/error.h"

namespace pipeline::fuzz {

using Strings = std::vector<std::string>;

// Some bytes that choose options, and then the body.
class Input {
 public:
  static constexpr size_t kOptionBytes = 24;

  explicit Input(std::string_view bytes);

  // The next option, from 0 up to `count`. Zeros choose the plainest run.
  size_t Pick(size_t count);
  bool OneIn(size_t count) { return Pick(count) == count - 1; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Pick(choices.size())];
  }

  // Now and then repeats a part of the body, so that a small input crosses
  // buffers, and shows a cost that grows faster than the size.
  void Stretch();
  // Now and then changes a bit, or cuts off the end. Returns whether it did.
  bool Damage(std::string& bytes);

  std::string& body() { return body_; }

 private:
  std::string_view options_;
  std::string body_;
};

// A copy with no terminator, which would hide one byte's overrun.
class Exact {
 public:
  explicit Exact(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {}
  std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

struct Target {
  const char* name;
  void (*run)(Input&);
  Strings (*samples)();  // Bodies to start from.
};

// A static one adds a target to the program.
struct Registration {
  explicit Registration(const Target& target) { All().push_back(target); }
  static std::vector<Target>& All();
};

[[noreturn]] void Broken(std::string_view promise,
                         std::string_view detail = "");
inline void Require(bool holds, std::string_view promise) {
  if (!holds) Broken(promise);
}
void CheckError(const Error& error);

// The Error that it throws, if any. Other exceptions pass.
template <typename Action>
std::optional<Error> Attempt(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    CheckError(error);
    return error;
  }
}

// A path in the program's temporary folder, which is all that targets touch.
std::string Scratch(std::string_view name);
// Writes a file there, and returns its path.
std::string Store(std::string_view name, std::string_view bytes);

std::vector<std::string_view> Split(std::string_view text, char separator);
std::string LittleEndian(uint64_t number, size_t bytes);
// A field of a protobuf message that holds bytes.
std::string WireField(int number, std::string_view bytes);
// A TFRecord file.
std::string Framed(const Strings& records);

}  // namespace pipeline::fuzz

#endif  // PIPELINE_TESTS_FUZZ_HARNESS_H_
