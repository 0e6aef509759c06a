// Cuts a tar archive into samples: runs of members that share a key.

#ifndef PIPELINE_FORMATS_TAR_TAR_SAMPLES_H_
#define PIPELINE_FORMATS_TAR_TAR_SAMPLES_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "pipeline/format.h"
#include "src/formats/tar/tar_member.h"

namespace pipeline::internal {

// What becomes of members whose names have no extension, such as README.
enum class BareMembers : uint8_t { kKeep, kSkip };

inline bool IsSampleMember(const TarMember& member, BareMembers bare) {
  return member.kind() != TarMember::Kind::kNoData &&
         (bare == BareMembers::kKeep || !member.extension().empty());
}

// A record is one sample's members as they are stored, headers included.
std::shared_ptr<const Format> TarFormat(BareMembers bare);

// Calls `visit(member, contents)` for each member of such a record.
template <typename Visit>
void ForEachTarMember(std::string_view sample, BareMembers bare,
                      const Visit& visit) {
  for (TarMember member; !sample.empty(); sample.remove_prefix(member.end())) {
    member.ParseAgain(sample);
    if (IsSampleMember(member, bare)) {
      visit(member, sample.substr(member.begin(), member.size()));
    }
  }
}

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TAR_TAR_SAMPLES_H_
