#include "cluster/messages.h"
#include "system/codec.h"
#include "system/sparse_json.h"

namespace ddpdoctor {

// Every member gets every other's facts, and most of their fields are empty.
template <>
std::string encode(const Message& value) {
  return json_text(sparse_json(value));
}

template <>
std::optional<Message> decode(std::string_view bytes) {
  return parse_json<Message>(bytes);
}

}  // namespace ddpdoctor
