#include "probes/rendezvous/store_watcher.h"

#include <utility>

#include "system/codec.h"

namespace ddpdoctor {
namespace {

void watch_store(const ParentPipe& parent, const std::string& store_file, const PeerFile& own) {
  const StoreFolder folder(store_file, own);
  std::string last_news;
  for (Duration pause = 10ms;; pause = std::min<Duration>(pause + 10ms, 500ms)) {
    if (auto news = encode(WatcherNews{folder.peer_files()}); news != last_news)
      parent.send(last_news = std::move(news));
    if (!parent.ready_within(pause)) continue;
    const auto ids = parent.receive();
    if (!ids) return;
    parent.send(encode(WatcherNews{folder.view(words(*ids))}));
  }
}

}  // namespace

StoreWatcher::StoreWatcher(EventLoop& loop, const std::string& store_file, const PeerFile& own,
                           std::function<void(const std::vector<PeerFile>&)> on_peer_files)
    : on_peer_files_(std::move(on_peer_files)),
      deadline_(loop),
      child_(
          loop, [&](const ParentPipe& parent) { watch_store(parent, store_file, own); },
          {[this](const std::string& body) { on_news(body); }, [this](const Exit& /*how*/) { finish_view({}); }},
          Child::Ending::tidies_up) {}

void StoreWatcher::view(const Strings& member_ids, Duration limit, std::function<void(FileView)> done) {
  on_view_ = std::move(done);
  ++views_asked_;
  deadline_.start(limit, [this] { finish_view({}); });
  child_.send(join(member_ids, " "));
}

void StoreWatcher::on_news(const std::string& body) {
  auto news = decode<WatcherNews>(body);
  if (!news) return;
  if (const auto* peer_files = std::get_if<std::vector<PeerFile>>(&*news)) return on_peer_files_(*peer_files);
  if (--views_asked_ == 0) finish_view(std::get<FileView>(std::move(*news)));
}

void StoreWatcher::finish_view(FileView view) {
  deadline_.cancel();
  if (on_view_) std::exchange(on_view_, nullptr)(std::move(view));
}

}  // namespace ddpdoctor
