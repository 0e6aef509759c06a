// An op's arguments are a struct whose Visit() names each member once:
//
//   void Visit(auto& arg) {
//     arg("fields", fields, Shown::kValueOnly);
//     arg("length", length);
//   }
//
// The names are those that Python passes. From that, this header reads the
// struct from a Call, and writes it as "'a', 'b', length=5". A saved state
// holds that text, so an op's text must never change: an argument that is added
// later may show only when it is used.

#ifndef PIPELINE_ENGINE_ARGUMENTS_H_
#define PIPELINE_ENGINE_ARGUMENTS_H_

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"

namespace pipeline::internal {

// How an argument appears in the text.
enum class Shown : uint8_t {
  // As name=value, once for each string of a list, or as its name for a flag.
  // What is absent, empty or false is left out.
  kByName,
  kValueOnly,
  // Not at all: for a limit, so that a run can resume with a higher one, or for
  // a value that is the default.
  kNever,
};

// For an argument that was added after states were saved without it.
inline Shown ShownIf(bool is_used) {
  return is_used ? Shown::kByName : Shown::kNever;
}

class ArgumentWriter {
 public:
  template <typename T>
  void operator()(std::string_view name, const T& value,
                  Shown shown = Shown::kByName) {
    if (shown == Shown::kNever) return;
    name_ = shown == Shown::kByName ? name : "";
    Write(value);
  }

  const std::string& text() const { return text_; }

 private:
  void Add(std::string_view value) {
    text_ += fmt::format("{}{}{}{}", text_.empty() ? "" : ", ", name_,
                         name_.empty() || value.empty() ? "" : "=", value);
  }

  template <typename T>
  void Write(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      Add(kChoices<T>.at(static_cast<size_t>(value)));
    } else {
      Add(fmt::format("{}", value));
    }
  }
  void Write(bool flag) {
    if (flag) Add("");
  }
  void Write(const std::string& text) {
    if (!text.empty() || name_.empty()) Add(Quote(text));
  }
  void Write(const std::vector<std::string>& texts) {
    for (const std::string& text : texts) Add(Quote(text));
  }
  void Write(DType dtype) { Add(DTypeName(dtype)); }
  void Write(ImageSize size) {
    Add(fmt::format("{}x{}", size.height, size.width));
  }
  void Write(const std::pair<double, double>& range) {
    Add(fmt::format("({}, {})", range.first, range.second));
  }
  template <typename T>
  void Write(const std::vector<T>& numbers) {
    Add(fmt::format("[{}]", Join(numbers, [](T number) {
                      return fmt::to_string(number);
                    })));
  }
  template <typename T>
  void Write(const std::optional<T>& value) {
    if (value) Write(*value);
  }

  std::string text_;
  std::string_view name_;  // Of the argument that is being written.
};

template <typename Arguments>
std::string DescribeArguments(Arguments arguments) {
  ArgumentWriter writer;
  arguments.Visit(writer);
  return writer.text();
}

template <typename Arguments>
Arguments ReadArguments(CallReader& call) {
  Arguments arguments{};
  const auto read = [&](std::string_view name, auto& value, auto... /*shown*/) {
    call.Read(name, value);
  };
  arguments.Visit(read);
  return arguments;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_ARGUMENTS_H_
