// Standard output and error, written in order by a thread that does nothing else. A terminal that is paused or a pipe
// that is full would otherwise stop the event loop, and with it the heartbeats.
#pragma once

#include <string>

#include "system/units.h"

namespace ddpdoctor {

// When a failure to write it counts. Whoever reads `text` may have had enough and left, as head does.
enum class Printout : std::uint8_t { progress, text, file };

// It never waits. Past 256 MiB that nobody has read, the rest is lost.
void print(int fd, std::string bytes, Printout kind = Printout::text);

// What has been printed and not yet written.
Bytes unwritten();
// Whether all was written within `limit`.
bool await_printing(Duration limit);
// The errno value of the first failure that counts, or 0.
int printing_error();

}  // namespace ddpdoctor
