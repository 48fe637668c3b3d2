#include "cluster/group/messages.h"
#include "cluster/ssh/remote.h"
#include "system/codec.h"
#include "system/sparse_json.h"

namespace ddpdoctor {

// Every member gets every other's facts, and most of their fields are empty.
DDPDOCTOR_WIRE_CODEC(Message)
DDPDOCTOR_WIRE_CODEC(Orders)
DDPDOCTOR_WIRE_CODEC(RemoteNews)

}  // namespace ddpdoctor
