#include "cli/flags.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>
#include <utility>

#include "cli/messages.h"

namespace pipeline::cli {
namespace {

std::string LongName(const std::string& names) {
  return names.substr(names.find("--"));
}

[[noreturn]] void Refuse(const std::string& names, const std::string& text,
                         std::string_view wanted) {
  throw UsageError(
      fmt::format("{}: '{}' is not {}.", LongName(names), text, wanted));
}

// Nothing if it is no number. A size may be a fraction of a unit.
std::optional<double> Amount(const std::string& text, bool is_size) {
  double number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc()) return std::nullopt;
  std::string unit = CLI::detail::to_lower(std::string(end, last));
  if (unit.starts_with(' ')) unit.erase(0, 1);
  if (unit.empty()) {
    return number == std::floor(number) ? std::optional(number) : std::nullopt;
  }
  if (!is_size) return std::nullopt;
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty()) return number;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string::npos || (!rest.empty() && rest != "i")) {
    return std::nullopt;
  }
  return number * std::pow(rest.empty() ? 1000 : 1024, power + 1);
}

int64_t WholeNumber(const std::string& names, const std::string& text,
                    bool is_size, int64_t min, int64_t max) {
  const std::optional<double> number = Amount(text, is_size);
  if (number && *number >= static_cast<double>(min) &&
      *number <= static_cast<double>(max)) {
    return std::llround(*number);
  }
  Refuse(names, text,
         is_size
             ? fmt::format("a size such as 4096, 64MiB or 1GB, of at least {}",
                           Counted(min, "byte"))
             : fmt::format("a whole number from {} to {}", Grouped(min),
                           Grouped(max)));
}

}  // namespace

Flags::Flags(const std::string& summary, const std::string& footer)
    : program_(std::make_shared<CLI::App>(summary, "infeed")),
      command_(program_.get()) {
  program_->set_version_flag("--version", "infeed " INFEED_VERSION,
                             "Print the version and exit");
  program_->require_subcommand(0, 1);
  program_->footer(footer);
}

Flags Flags::Subcommand(const std::string& name, const std::string& summary,
                        const std::string& footer,
                        std::function<void()> chosen) {
  Flags flags = *this;
  flags.command_ = command_->add_subcommand(name, summary);
  flags.command_->footer(footer)->callback(std::move(chosen));
  return flags;
}

Flags Flags::Under(std::string heading, Take<std::string> given) const {
  Flags flags = *this;
  flags.heading_ = std::move(heading);
  flags.given_ = std::move(given);
  return flags;
}

void Flags::Operand(const std::string& name, const std::string& help,
                    std::string& value) {
  command_->add_option(name, value, help)->option_text(" ")->required();
}

void Flags::Operands(const std::string& name, const std::string& help,
                     std::vector<std::string>& values) {
  command_->add_option(name, values, help)->option_text(" ")->required();
}

void Flags::OnSwitch(const std::string& names, const std::string& help,
                     const std::function<void()>& take) {
  const auto use = [names, take, given = given_] {
    if (given) given(LongName(names));
    take();
  };
  command_->add_flag_callback(names, use, help)->group(heading_);
}

void Flags::Text(const std::string& names, const std::string& kind,
                 const std::string& help, const Take<std::string>& take) {
  const auto use = [names, take, given = given_](const CLI::results_t& all) {
    if (given) given(LongName(names));
    for (const std::string& text : all) take(text);
    return true;
  };
  command_->add_option(names, CLI::callback_t(use), help)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->option_text(kind)
      ->group(heading_);
}

void Flags::List(const std::string& names, const std::string& help,
                 const Take<std::string>& take) {
  Text(names, "A,B", help, [take](const std::string& text) {
    for (const std::string& item : CLI::detail::split(text, ',')) take(item);
  });
}

void Flags::Choice(const std::string& names, const std::string& help,
                   std::span<const std::string_view> choices,
                   const Take<size_t>& take) {
  const std::string listed = fmt::format(
      "{} or {}", fmt::join(choices.first(choices.size() - 1), ", "),
      choices.back());
  const std::vector<std::string> kept(choices.begin(), choices.end());
  Text(names, "NAME", help + ": " + listed, [=](const std::string& text) {
    const auto found = std::find(kept.begin(), kept.end(), text);
    if (found == kept.end()) Refuse(names, text, listed);
    take(found - kept.begin());
  });
}

void Flags::Character(const std::string& names, const std::string& help,
                      std::optional<char>& value) {
  Text(names, "C", help, [names, &value](const std::string& text) {
    const bool tab = text == "tab" || text == "\\t";
    if (!tab && text.size() != 1) Refuse(names, text, "one ASCII character");
    value = tab ? '\t' : text[0];
  });
}

void Flags::Number(const std::string& names, const std::string& help,
                   bool is_size, int64_t min, int64_t max,
                   const Take<int64_t>& take) {
  Text(names, is_size ? "SIZE" : "N", help, [=](const std::string& text) {
    take(WholeNumber(names, text, is_size, min, max));
  });
}

void Flags::Counts(const std::string& names, const std::string& help,
                   std::vector<int>& values, int max) {
  Text(names, "N[,N]", help, [names, &values, max](const std::string& text) {
    values.clear();
    for (const std::string& item : CLI::detail::split(text, ',')) {
      values.push_back(
          static_cast<int>(WholeNumber(names, item, false, 1, max)));
    }
  });
}

void Flags::Real(const std::string& names, const std::string& help, double min,
                 double max, const Take<double>& take) {
  Text(names, "X", help, [=](const std::string& text) {
    const double number = ParseNumber<double>(text).value_or(NAN);
    if (std::isnan(number) || number < min || number > max) {
      Refuse(names, text,
             fmt::format("a number from {} to {}", min,
                         Grouped(std::llround(max))));
    }
    take(number);
  });
}

std::optional<std::string> Flags::Parse(std::vector<std::string> arguments) {
  std::reverse(arguments.begin(), arguments.end());  // As CLI11 takes them.
  try {
    program_->parse(arguments);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    program_->exit(request, text);
    return text.str();
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  return std::nullopt;
}

std::string Flags::Help() const { return command_->help(); }

}  // namespace pipeline::cli
