// The kinds of flag that the commands have. CLI11 is slow to compile, so only
// flags.cc includes it.

#ifndef PIPELINE_CLI_FLAGS_H_
#define PIPELINE_CLI_FLAGS_H_

#include <charconv>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace pipeline::cli {

// Nothing unless all of `text` is one number.
template <typename T>
std::optional<T> ParseNumber(std::string_view text) {
  T number{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || end != last) return std::nullopt;
  return number;
}

// A command's flags. Names are as "-n,--limit". A value that does not fit is a
// UsageError that names the flag.
class Flags {
 public:
  template <typename T>
  using Take = std::function<void(T)>;

  // The flags of the program itself.
  Flags(const std::string& summary, const std::string& footer);
  // Calls `chosen` after the subcommand's flags have been taken.
  Flags Subcommand(const std::string& name, const std::string& summary,
                   const std::string& footer, std::function<void()> chosen);
  // Adds to the same command, under `heading` in its help. `given` gets the
  // long name of each such flag that is used.
  Flags Under(std::string heading, Take<std::string> given = nullptr) const;

  void Operand(const std::string& name, const std::string& help,
               std::string& value);
  void Operands(const std::string& name, const std::string& help,
                std::vector<std::string>& values);
  // A flag with no value. It sets `value` to `to`.
  template <typename T>
  void Switch(const std::string& names, const std::string& help, T& value,
              std::type_identity_t<T> to = true) {
    OnSwitch(names, help, [&value, to] { value = to; });
  }
  // `take` is called for each use, and the last use wins.
  void Text(const std::string& names, const std::string& kind,
            const std::string& help, const Take<std::string>& take);
  // Separated by commas.
  void List(const std::string& names, const std::string& help,
            const Take<std::string>& take);
  void Choice(const std::string& names, const std::string& help,
              std::span<const std::string_view> choices,
              const Take<size_t>& take);
  void Character(const std::string& names, const std::string& help,
                 std::optional<char>& value);

  template <typename T>
  void Count(const std::string& names, const std::string& help, T& value,
             int64_t min = 1, int64_t max = kMax) {
    Number(names, help, false, min, max, Setter(value));
  }
  // Separated by commas, each from 1 to `max`.
  void Counts(const std::string& names, const std::string& help,
              std::vector<int>& values, int max);
  // May have a fraction.
  void Real(const std::string& names, const std::string& help, double min,
            double max, const Take<double>& take);
  // Bytes, with or without a unit such as MB or MiB.
  template <typename T>
  void Size(const std::string& names, const std::string& help, T& value,
            int64_t min = 1) {
    Number(names, help, true, min, kMax, Setter(value));
  }

  // Returns the text that --help or --version asks for.
  std::optional<std::string> Parse(std::vector<std::string> arguments);
  std::string Help() const;

 private:
  static constexpr int64_t kMax = int64_t{1} << 50;

  template <typename T>
  static Take<int64_t> Setter(T& value) {
    return [&value](int64_t number) { value = static_cast<T>(number); };
  }
  void OnSwitch(const std::string& names, const std::string& help,
                const std::function<void()>& take);
  void Number(const std::string& names, const std::string& help, bool is_size,
              int64_t min, int64_t max, const Take<int64_t>& take);

  std::shared_ptr<CLI::App> program_;
  CLI::App* command_;
  std::string heading_ = "Options";
  Take<std::string> given_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_FLAGS_H_
