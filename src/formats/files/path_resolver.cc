#include "src/formats/files/path_resolver.h"

#include <sys/stat.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <utility>

#include "pipeline/filespec.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/url.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"
#include "src/io/hub/hub_url.h"

namespace pipeline::internal {
namespace {

constexpr size_t kMaxPathBytes = size_t{16} << 10;

// Appends the path without its "." and "..". False if that would leave `name`.
bool AppendInside(std::string_view path, std::string& name) {
  const size_t base = name.size();
  while (!path.empty()) {
    const std::string_view part = TakeUntil(path, '/');
    if (part == "..") {
      if (name.size() == base) return false;
      const size_t slash = name.rfind('/');
      name.resize(slash < name.size() ? std::max(slash, base) : base);
    } else if (!part.empty() && part != ".") {
      if (name.size() > base) name += '/';
      name += part;
    }
  }
  return true;
}

// Whether some server might take a part of a URL's path for "..". They decode
// it, some of them twice, and some also cut it at a backslash or a semicolon.
bool MayGoUp(std::string_view path) {
  constexpr int kMaxDecodings = 3;
  std::string decoded(path);
  for (int i = 0; i < kMaxDecodings; ++i) decoded = PercentDecode(decoded);
  return std::ranges::any_of(
      SplitAny(decoded, "/\\;?#"),
      [](std::string_view part) { return TrimSpace(part) == ".."; });
}

bool IsRelativePath(std::string_view path) {
  return !path.starts_with('/') && !IsRemote(path);
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

bool IsThere(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0;
}

// macOS writes an accent as a character of its own, and other systems do not.
bool IsThereInAnotherForm(const std::string& name) {
  return std::ranges::any_of(
      std::array{utf8proc_NFC, utf8proc_NFD}, [&](auto normalize) {
        const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> other(
            normalize(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())),
            std::free);
        return other && IsThere(reinterpret_cast<const char*>(other.get()));
      });
}

bool HasStraySpace(std::string_view path) {
  // A no-break space and a byte-order mark show no more than a space does.
  return TrimSpace(path).size() < path.size() ||
         std::ranges::any_of(
             std::array{"\xc2\xa0", "\xef\xbb\xbf"}, [&](const char* mark) {
               return path.starts_with(mark) || path.ends_with(mark);
             });
}

// What is odd about a path whose file is missing, as a sentence, or nothing.
const char* LikelyCause(std::string_view path) {
  if (HasStraySpace(path))
    return " The path begins or ends with a space, which counts as a part of "
           "its name.";
  if (path.size() > 2 && IsAsciiAlnum(path[0]) && path[1] == ':' &&
      (path[2] == '\\' || path[2] == '/'))
    return " The path is one of a Windows drive. Make it relative, with "
           "slashes and no backslashes.";
  if (path.find('\\') < path.size())
    return " The path has backslashes, as on Windows, but only slashes "
           "separate folders here.";
  if (path.starts_with('"') || path.starts_with('\''))
    return " The quotes count as a part of the path.";
  if (path.starts_with("~/")) return " A ~ is not expanded.";
  if (path.substr(0, QueryStart(path)).find('*') < path.size())
    return " A path in a field is never a glob.";
  return "";
}

}  // namespace

PathResolver::PathResolver(const std::string& root)
    : root_is_url_(IsRemote(root)) {
  CheckPath(root);
  std::error_code failure;
  working_directory_ = JoinPath(std::filesystem::current_path(failure), "");
  if (root.empty() || root_is_url_) ForgetEnvironment();
  if (root.empty()) return;
  if (root_is_url_) {
    CheckScheme(JoinPath(root, ""));
    const size_t end = QueryStart(root);
    root_ = RevisionPins().Pin(JoinPath(root.substr(0, end), ""));
    real_root_ = RedactUrl(root_);
    query_ = root.substr(end);
    if (root_.ends_with("://"))
      FailArgument("The root {} names no host or bucket.", Quote(root));
    return;
  }
  root_ = JoinPath(
      root.starts_with('/') ? root : JoinPath(working_directory_, root), "");
  real_root_ = JoinPath(std::filesystem::canonical(root, failure), "");
  if (failure) {
    errno = failure.value();
    FailErrno("open the root", root);
  }
  if (!std::filesystem::is_directory(real_root_, failure))
    Fail(Code::kFailedPrecondition, "The root {} is no folder.", Quote(root));
}

std::string PathResolver::commit() const { return PinnedCommit(root_); }

bool PathResolver::IsUrl(std::string_view path) const {
  return root_.empty() ? IsRemote(path) : root_is_url_;
}

void PathResolver::Resolve(std::string_view path, const Address& record,
                           Manifest& manifest, std::string& name) const {
  if (path.empty()) throw BadPath(Code::kInvalidArgument, "The path is empty.");
  if (path.size() > kMaxPathBytes || path.find('\0') < path.size()) {
    throw BadPath(
        Code::kInvalidArgument,
        fmt::format("The field holds {} bytes that are no path, since {}.",
                    path.size(),
                    path.size() > kMaxPathBytes ? "they are too many"
                                                : "one of them is NUL"));
  }
  if (root_is_url_) return ResolveInUrl(path, name);
  if (!root_.empty()) return ResolveInFolder(path, name);
  if (!IsRelativePath(path)) {
    name = path;
    return;
  }
  name.assign(working_directory_).append(path);
  FindManifest(record, manifest);
  CheckUnambiguous(path, name, manifest);
}

void PathResolver::ResolveInFolder(std::string_view path,
                                   std::string& name) const {
  std::string_view rest = path;
  if (path.starts_with(root_)) {
    rest.remove_prefix(root_.size());
  } else if (path.starts_with(real_root_)) {
    rest.remove_prefix(real_root_.size());
  } else if (!IsRelativePath(path)) {
    FailOutside(path);
  }
  name = root_;
  if (!AppendInside(rest, name)) FailOutside(path);
}

// The URL always begins with the root's own text, so no trick of spelling can
// send a request to another host.
void PathResolver::ResolveInUrl(std::string_view path,
                                std::string& name) const {
  std::string rest;
  std::string_view query = query_;
  if (IsRemote(path)) {
    std::string plain = RedactUrl(path);
    // A name on the Hub that gives no revision gets the root's.
    if (const auto url = HubUrl::Parse(plain);
        url && !IsCommit(url->revision)) {
      plain = url->At(PinnedCommit(root_));
      // This is no damage, since it would hold for every record.
      if (!url->revision.empty() && plain.starts_with(real_root_)) {
        Fail(Code::kFailedPrecondition,
             "{} names a branch or a tag, but root is pinned to a commit. "
             "Leave out root, or the revision in the names.",
             Quote(RedactUrl(path)));
      }
    }
    if (!plain.starts_with(real_root_)) FailOutside(path);
    rest = plain.substr(real_root_.size());
    if (QueryStart(path) < path.size()) query = path.substr(QueryStart(path));
    if (MayGoUp(rest)) FailOutside(path);
  } else {
    if (path.starts_with('/') || !AppendInside(path, rest) || MayGoUp(rest))
      FailOutside(path);
    // It is a file's name, as it would be in a local copy of the data.
    if (IsHttp(root_)) rest = PercentEncode(rest, "/");
  }
  name.assign(root_).append(rest).append(query);
}

void PathResolver::FindManifest(const Address& record,
                                Manifest& manifest) const {
  if (record.origin == manifest.origin && record.file == manifest.file) return;
  manifest = {record.origin, record.file};
  if (record.origin == nullptr) return;
  std::string file = record.origin
                         ->PlaceOf({.origin = record.origin,
                                    .file = record.file,
                                    .avoids_rereading = 1})
                         .file;
  if (IsRelativePath(file)) file.insert(0, working_directory_);
  std::string folder = file.substr(0, file.rfind('/') + 1);
  if (IsRemote(file) ||
      (IsThere(file) && !IsSameFile(folder, working_directory_)))
    manifest.folder = std::move(folder);
}

// Some manifests are written relative to their own folder, and others to the
// working directory. So it must not matter which this one is.
void PathResolver::CheckUnambiguous(std::string_view path,
                                    const std::string& name,
                                    const Manifest& manifest) const {
  if (manifest.folder.empty()) return;
  const std::string advice = fmt::format("Give {}", Option("root=", "root"));
  if (IsRemote(manifest.folder)) {
    Fail(Code::kFailedPrecondition,
         "The path {} is relative, but the manifest is not on this machine. {} "
         "the folder or URL that it is relative to, such as {}.{}",
         Quote(path), advice, Quote(manifest.folder), LikelyCause(path));
  }
  const std::string beside = JoinPath(manifest.folder, path);
  if (!IsThere(beside) || !IsThere(name) || IsSameFile(beside, name)) return;
  Fail(Code::kFailedPrecondition,
       "The path {} could mean {}, in the working directory, or {}, beside the "
       "manifest. {} the folder that it is relative to.",
       Quote(path), Quote(name), Quote(beside), advice);
}

void PathResolver::FailMissing(std::string_view path, const std::string& name,
                               const Address& record) const {
  if (!root_.empty() && !root_is_url_ && !IsThere(root_))
    Fail(Code::kNotFound, "The root {} is no longer there.", Quote(root_));
  // A query that was taken for a part of a file's name may hold a signature.
  const size_t query =
      root_is_url_ && !IsRemote(path) ? name.find("%3F") : std::string::npos;
  std::string message =
      fmt::format("There is no file {}.", Quote(name.substr(0, query)));
  if (query < name.size())
    message += " A relative path is a file's name, and cannot have a query.";
  Manifest manifest;
  if (IsRelativePath(path)) FindManifest(record, manifest);
  if (const std::string beside = JoinPath(manifest.folder, path);
      !manifest.folder.empty() && !IsRemote(beside) && IsThere(beside)) {
    message += fmt::format(
        " But there is {}, beside the manifest. If the paths are relative to "
        "that, give {} its folder, {}.",
        Quote(beside), Option("root=", "root"), Quote(manifest.folder));
    if (root_.empty()) throw Error(Code::kNotFound, message);
  } else if (struct stat link{};
             !IsRemote(name) && lstat(name.c_str(), &link) == 0) {
    message += " It is a symbolic link whose target is missing.";
  } else if (!IsRemote(name) && IsThereInAnotherForm(name)) {
    message +=
        " There is one whose name looks the same, but has its accents in "
        "another Unicode normal form, NFC or NFD.";
  } else {
    message += LikelyCause(path);
  }
  throw BadPath(Code::kNotFound, message);
}

void PathResolver::FailOutside(std::string_view path) const {
  // Quote() hides the query only of a whole URL.
  const std::string_view shown =
      root_is_url_ && !IsRemote(path) ? path.substr(0, path.find('?')) : path;
  throw BadPath(
      Code::kInvalidArgument,
      fmt::format("The path {} leaves the root {}, so it is not read.",
                  Quote(shown), Quote(root_)));
}

}  // namespace pipeline::internal
