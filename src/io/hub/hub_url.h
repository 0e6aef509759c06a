// Names on the Hugging Face Hub, such as
// hf://datasets/OWNER/NAME@REVISION/PATH. A name is *pinned* if its revision is
// a whole commit, which never changes.

#ifndef PIPELINE_IO_HUB_HUB_URL_H_
#define PIPELINE_IO_HUB_HUB_URL_H_

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace pipeline::internal {

bool IsHubUrl(std::string_view url);
bool IsCommit(std::string_view revision);

struct HubUrl {
  // Nothing unless it begins with hf:// and names a repository.
  static std::optional<HubUrl> Parse(std::string_view url);

  // The same file's URL at another revision, or with none if that is empty.
  std::string At(std::string_view other_revision) const;

  std::string repository;  // As it was written: "hf://datasets/OWNER/NAME".
  std::string kind;        // "datasets", "models" or "spaces".
  std::string id;          // "OWNER/NAME".
  std::string revision;    // Without escapes. Empty if none is given.
  std::string path;
};

// Empty unless it is a pinned name.
std::string PinnedCommit(std::string_view url);

// A FileSystem that has branches derives from this as well.
class CommitFinder {
 public:
  virtual ~CommitFinder() = default;
  virtual std::string FindCommit(const HubUrl& url,
                                 const std::stop_token& stop) = 0;
};

// Pins names, and asks about each branch once, so that all get one commit. Use
// it only on the thread that builds a Dataset.
class RevisionPins {
 public:
  // Other specs than the Hub's come back as they are.
  std::string Pin(std::string spec);

 private:
  std::map<std::string, std::string> commits_;  // By repository and revision.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_HUB_HUB_URL_H_
