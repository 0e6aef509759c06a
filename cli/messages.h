// Text for someone who typed a command: errors, warnings, sizes and tables.

#ifndef PIPELINE_CLI_MESSAGES_H_
#define PIPELINE_CLI_MESSAGES_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/error.h"
#include "pipeline/printable.h"

namespace pipeline::cli {

// The arguments are wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The error's message, with flags in place of the options that it names, and
// without the line of this program that made the op.
std::string MessageWithFlags(const Error& error);
// The code and the reworded message.
std::string ErrorText(const Error& error);

// `text`, less the passwords and queries of the URLs among `arguments`.
std::string WithoutSecrets(std::string text,
                           const std::vector<std::string>& arguments);

// Writes a line to standard error, escaped.
void PrintError(std::string_view text);

// "12.3 MB".
std::string ByteCount(int64_t bytes);

// Lines of left-aligned columns. The cells are made printable.
using Rows = std::vector<std::vector<std::string>>;
std::string Table(Rows rows);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_MESSAGES_H_
