#include "cluster/remote.h"

#include "system/codec.h"
#include "system/json.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(Orders)
DDPDOCTOR_CODEC(RemoteNews)

}  // namespace ddpdoctor
