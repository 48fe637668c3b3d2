// The job's NCCL on one host: which library, with which settings, and what it will choose.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "facts/host/host.h"
#include "system/environment.h"

namespace ddpdoctor {

// NCCL's version code: 22809 for 2.28.9, and 2804 for 2.8.4.
struct NcclVersion {
  int code = 0;  // 0 where it is unknown

  // An unknown version is taken to be a recent one.
  bool is_at_least(int minor) const { return code == 0 || code >= (minor <= 8 ? 2000 : 20000) + (minor * 100); }
  std::string text() const;
};

// An empty `file` is the environment.
struct NcclSetting {
  std::string value;
  std::string file;
  int line = 0;
  DDPDOCTOR_FIELDS(value, file, line)
};

// Only those of nccl_variables().
struct NcclSettings {
  std::map<std::string, NcclSetting> values;
  DDPDOCTOR_FIELDS(values)

  bool has(const std::string& name) const { return values.contains(name); }
  std::string text(const std::string& name) const { return has(name) ? values.at(name).value : ""; }
  // As NCCL reads it: "true" is 0, and "010" is 8.
  std::int64_t number(const std::string& name, std::int64_t otherwise = 0) const;
  bool has_no_p2p() const;
  // `NAME="value" in FILE:3`.
  std::string describe(const std::string& name) const;
};

// A line of a conf file that NCCL reads otherwise than its writer meant.
struct ConfFlaw {
  std::string file;
  int line = 0;  // 0 for the whole file
  std::string variable;
  std::string flaw;
  DDPDOCTOR_FIELDS(file, line, variable, flaw)
};

DDPDOCTOR_ENUM(NcclSource, none, flag, preloaded, python, environment, system)

struct NcclView {
  NcclSource source = NcclSource::none;
  std::string path;
  int version = 0;  // of the library that was loaded; 0 where none was
  std::string load_error;
  int job_version = 0;  // what the predictions are for: PyTorch's, where it has another built in
  NcclSettings settings;
  std::vector<ConfFlaw> flaws;
  std::string host_id;  // equal where NCCL sees one host
  std::optional<IpAddress> comm_id;
  std::optional<NetDevice> predicted;  // for the bootstrap
  std::vector<NetDevice> sockets;      // predicted for data
  bool was_asked = false;
  std::optional<NetDevice> answer;  // the library's own choice
  bool is_complete = false;         // false where a file system, a name lookup or the library hung
  DDPDOCTOR_FIELDS(source, path, version, load_error, job_version, settings, flaws, host_id, comm_id, predicted,
                   sockets, was_asked, answer, is_complete)

  const std::optional<NetDevice>& bootstrap() const { return was_asked ? answer : predicted; }
};

// The variables that are read, reported and judged.
const Strings& nccl_variables();

// Whether a trial may make this change to NCCL's variables.
bool is_permitted(const Changes& changes);

}  // namespace ddpdoctor
