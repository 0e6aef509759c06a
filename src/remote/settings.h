// What the stores' settings have in common.

#ifndef PIPELINE_REMOTE_SETTINGS_H_
#define PIPELINE_REMOTE_SETTINGS_H_

#include <initializer_list>
#include <string>
#include <string_view>

namespace pipeline::internal {

// The first that is not empty.
std::string FirstGiven(std::initializer_list<std::string> choices);

// With the home folder in place of a leading "~/".
std::string ExpandHome(const std::string& path);

// Returns it without final slashes. `whose` begins the error, as "The S3" does.
std::string CheckEndpoint(std::string_view whose, std::string endpoint);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_SETTINGS_H_
