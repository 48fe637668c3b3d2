// What probes pass between a doctor and its child processes, or leave in a card.
#include "probes/card_keeper.h"
#include "probes/gloo_rank.h"
#include "system/codec.h"
#include "system/json.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(Lookup)
DDPDOCTOR_CODEC(Profile)
DDPDOCTOR_CODEC(std::optional<PortHolder>)
DDPDOCTOR_CODEC(Card)
DDPDOCTOR_CODEC(KeeperNews)
DDPDOCTOR_CODEC(GlooPeers)
DDPDOCTOR_CODEC(RankTask)
DDPDOCTOR_CODEC(RankNews)

}  // namespace ddpdoctor
