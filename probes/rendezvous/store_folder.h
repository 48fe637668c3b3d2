// The folder beside a file:// store, in which each doctor keeps a locked peer file while it runs. Peer files are how
// doctors find each other there, and whether they and their locks are seen shows whether the path is shared.
//
// Every call can hang with the file system: use this in a child process.
#pragma once

#include "facts/rendezvous/store.h"
#include "system/fd.h"

namespace ddpdoctor {

struct PeerFile {
  std::string id;
  std::string hostname;
  bool is_first_rank = false;
  std::vector<Endpoint> endpoints;
  bool held = false;  // filled in by the reader: its owner's lock is in force, so the owner is alive
  DDPDOCTOR_FIELDS(id, hostname, is_first_rank, endpoints, held)

  // Doctors dial the peer files that come before their own.
  bool comes_before(const PeerFile& other) const {
    return std::pair(!is_first_rank, id) < std::pair(!other.is_first_rank, other.id);
  }
};

class StoreFolder {
 public:
  StoreFolder(std::string store_file, const PeerFile& own);
  ~StoreFolder();

  // Other doctors' peer files. It also marks our own as fresh, and removes those that dead doctors left.
  std::vector<PeerFile> peer_files() const;
  // The job's own file is only asked for its status, never opened.
  FileView view(const Strings& member_ids) const;

 private:
  std::string file_path(const std::string& id) const { return folder_ + "/" + id; }

  std::string store_file_;
  std::string folder_;
  std::string own_id_;
  Fd own_file_;
  std::string folder_error_;
  std::string lock_error_;
};

}  // namespace ddpdoctor
