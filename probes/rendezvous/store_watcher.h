#pragma once

#include <variant>

#include "probes/rendezvous/store_folder.h"
#include "system/process/child.h"

namespace ddpdoctor {

using WatcherNews = std::variant<std::vector<PeerFile>, FileView>;

// Holds a StoreFolder in a child process for as long as it lives.
class StoreWatcher {
 public:
  // `on_peer_files` gets the other doctors' peer files whenever they change.
  StoreWatcher(EventLoop& loop, const std::string& store_file, const PeerFile& own,
               std::function<void(const std::vector<PeerFile>&)> on_peer_files);

  // One at a time: a later call replaces an earlier one.
  void view(const Strings& member_ids, Duration limit, std::function<void(FileView)> done);

 private:
  void on_news(const std::string& body);
  void finish_view(FileView view);

  std::function<void(const std::vector<PeerFile>&)> on_peer_files_;
  std::function<void(FileView)> on_view_;
  int views_asked_ = 0;
  Timer deadline_;
  Child child_;
};

}  // namespace ddpdoctor
