#include "cluster/messages.h"
#include "system/codec.h"
#include "system/json.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(Message)

}  // namespace ddpdoctor
