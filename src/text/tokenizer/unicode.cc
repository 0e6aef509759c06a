#include "src/text/tokenizer/unicode.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>

namespace pipeline::internal {

const CharInfo* CharTable() {
  // It is never freed, since threads may use it while the process exits.
  static const CharInfo* const kTable = [] {
    static constexpr std::initializer_list<uint32_t> kRuns = {
#include "src/text/tokenizer/unicode_runs.inc"
    };
    auto* table = new CharInfo[kCodePoints];
    char32_t end = kCodePoints;
    for (auto run = std::rbegin(kRuns); run != std::rend(kRuns); ++run) {
      std::fill(table + (*run >> 8), table + end,
                CharInfo{static_cast<uint8_t>(*run)});
      end = *run >> 8;
    }
    return table;
  }();
  return kTable;
}

}  // namespace pipeline::internal
