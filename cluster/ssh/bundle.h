#pragma once

#include "system/network/channel.h"

namespace ddpdoctor {

// Set by the script below, to the LD_LIBRARY_PATH that the job would have.
constexpr std::string_view own_library_path = "DDPDOCTOR_LIBRARY_PATH";

// This program and the libraries that it has loaded, other than the C library's, for --copy.
struct Bundle {
  Channel::Frame bytes;
  // For sh: reads those bytes into a private folder, runs the doctor from there, and removes the folder.
  std::string script;
};

// Throws UsageError where a file can't be read.
Bundle own_bundle();

}  // namespace ddpdoctor
