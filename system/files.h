#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "system/fd.h"
#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

// At most `limit` bytes of the file; nothing if it can't be read.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 1 << 16);

// The names in a folder, at most `limit`; empty if it can't be read.
Strings list_folder(const std::string& path, std::size_t limit = 1 << 20);

std::string parent_folder(const std::string& path);

// Where symbolic links lead, whether or not anything is there.
std::string link_target(const std::string& path);

// These return 0 or an errno value. `patience` is for a non-blocking descriptor that takes no more.
int write_all(int fd, std::string_view bytes, std::optional<Duration> patience = std::nullopt);
// This is where a network file system reports a full disk or a quota.
int close_written(Fd file);
int check_writable(const std::string& path);

struct Replacement {
  Duration patience = 30s;  // for a pipe that nobody reads
  // Gets the new file at the last moment, and can call the replacement off, with ECANCELED.
  std::function<bool(int fd)> confirm;
};
// After a failure the old file is whole, and nothing else is left. A link stays, and its target is replaced. Devices
// and pipes are written through.
int replace_file(const std::string& path, std::string_view content, const Replacement& how = {});

}  // namespace ddpdoctor
