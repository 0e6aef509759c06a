// Finds a tokenizer's file.

#include <filesystem>
#include <system_error>

#include "pipeline/files.h"
#include "pipeline/internal/external_tokenizer.h"
#include "pipeline/tokenizer.h"
#include "src/base/fail.h"

namespace pipeline {
namespace internal {

TokenizerFile ReadTokenizerFile(const std::string& path) {
  std::error_code ignored;
  std::string name = path;
  if (std::filesystem::is_directory(path, ignored))
    name += path.ends_with('/') ? "tokenizer.json" : "/tokenizer.json";
  try {
    return {name, ReadFile(name)};
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    Fail(error.code(),
         "{} A tokenizer is read from a tokenizer.json or its folder, and is "
         "not fetched by a model's name.",
         error.message());
  }
}

}  // namespace internal

Tokenizer::Tokenizer(const std::string& path) {
  const internal::TokenizerFile file = internal::ReadTokenizerFile(path);
  *this = FromJson(file.json, file.name);
}

}  // namespace pipeline
