#include "cluster/ssh/remote.h"

#include "system/codec.h"
#include "system/sparse_json.h"

namespace ddpdoctor {

DDPDOCTOR_WIRE_CODEC(Orders)
DDPDOCTOR_WIRE_CODEC(RemoteNews)

}  // namespace ddpdoctor
