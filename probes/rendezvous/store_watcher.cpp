#include "probes/rendezvous/store_watcher.h"

#include <utility>

#include "system/codec.h"

namespace ddpdoctor {
namespace {

void keep_card(const ParentPipe& parent, const std::string& store_file, const Card& own) {
  const StoreFolder folder(store_file, own);
  std::string last_news;
  for (Duration pause = 10ms;; pause = std::min<Duration>(pause + 10ms, 500ms)) {
    if (auto news = encode(KeeperNews{folder.cards()}); news != last_news) parent.send(last_news = std::move(news));
    if (!parent.ready_within(pause)) continue;
    const auto ids = parent.receive();
    if (!ids) return;
    parent.send(encode(KeeperNews{folder.view(words(*ids))}));
  }
}

}  // namespace

CardKeeper::CardKeeper(EventLoop& loop, const std::string& store_file, const Card& own,
                       std::function<void(const std::vector<Card>&)> on_cards)
    : on_cards_(std::move(on_cards)),
      deadline_(loop),
      child_(
          loop, [&](const ParentPipe& parent) { keep_card(parent, store_file, own); },
          {[this](const std::string& body) { on_news(body); }, [this](const Exit& /*how*/) { finish_view({}); }},
          Child::Ending::tidies_up) {}

void CardKeeper::view(const Strings& member_ids, Duration limit, std::function<void(FileView)> done) {
  on_view_ = std::move(done);
  ++views_asked_;
  deadline_.start(limit, [this] { finish_view({}); });
  child_.send(join(member_ids, " "));
}

void CardKeeper::on_news(const std::string& body) {
  auto news = decode<KeeperNews>(body);
  if (!news) return;
  if (const auto* cards = std::get_if<std::vector<Card>>(&*news)) return on_cards_(*cards);
  if (--views_asked_ == 0) finish_view(std::get<FileView>(std::move(*news)));
}

void CardKeeper::finish_view(FileView view) {
  deadline_.cancel();
  if (on_view_) std::exchange(on_view_, nullptr)(std::move(view));
}

}  // namespace ddpdoctor
