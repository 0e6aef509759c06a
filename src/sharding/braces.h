// Braces in a file spec, as a shell has them: `{000..127}` and `{train,val}`.

#ifndef PIPELINE_SHARDING_BRACES_H_
#define PIPELINE_SHARDING_BRACES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal {

// Nothing unless all of `digits` is a number from 0 to INT32_MAX.
std::optional<int32_t> ParseCount(std::string_view digits);

// The names that a spec's first braces stand for. The spec must outlive it.
class Braces {
 public:
  // Nothing if there are none from `from` on. Others, such as `{a}`, are text.
  static std::optional<Braces> Parse(std::string_view spec, size_t from = 0);

  int64_t count() const;
  // The name may have further braces.
  std::string Name(int64_t index) const;

 private:
  bool ReadRange(std::string_view inside);
  bool ReadChoices(std::string_view inside);

  std::string_view before_;
  std::string_view after_;
  std::vector<std::string_view> choices_;  // Empty for a range.
  int32_t first_ = 0;
  int32_t last_ = 0;
  size_t width_ = 1;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_BRACES_H_
