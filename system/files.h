#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "system/text.h"

namespace ddpdoctor {

// At most `limit` bytes of the file; nothing if it can't be read.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 1 << 16);

// The names in a folder, at most `limit`; empty if it can't be read.
Strings list_folder(const std::string& path, std::size_t limit = 1 << 20);

std::string parent_folder(const std::string& path);

// These return 0 or an errno value.
int write_all(int fd, std::string_view bytes);
int check_writable(const std::string& path);
// Readers see the old content or the new, never a part. Devices, pipes and links are written through.
int replace_file(const std::string& path, std::string_view content);

}  // namespace ddpdoctor
