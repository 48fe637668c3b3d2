#include "logs/json_line.h"

#include "system/containers.h"
#include "system/json.h"

namespace ddpdoctor {
namespace {

std::string first_text(const Json& json, std::initializer_list<std::string_view> paths) {
  for (const auto path : paths) {
    const auto* inner = &json;
    for (const auto& key : split(path, '/')) {
      const auto found = inner->find(key);
      inner = found != inner->end() ? &*found : nullptr;
      if (inner == nullptr) break;
    }
    if (inner != nullptr && inner->is_string()) return inner->get<std::string>();
  }
  return "";
}

bool is_of_error_level(const Json& json) {
  return is_one_of<std::string>(lower_case(first_text(json, {"level", "levelname"})), {"error", "critical", "fatal"});
}

}  // namespace

Strings json_line_keys() {
  return {R"("error")", R"("ERROR")", R"("critical")", R"("CRITICAL")", R"("fatal")", R"("FATAL")"};
}

std::optional<JsonLine> parse_json_line(std::string_view line) {
  if (!line.starts_with('{') || !line.ends_with('}') || !json_detail::has_modest_shape(line)) return std::nullopt;
  const auto json = Json::parse(line, nullptr, false);
  JsonLine record{.text = first_text(json, {"log", "message", "MESSAGE", "msg", "textPayload",
                                            "message/extraInfo/py_callstack", "message/message"}),
                  .time = first_text(json, {"time", "timestamp", "@timestamp"}),
                  .host = first_text(json, {"kubernetes/pod_name", "hostname", "host", "_HOSTNAME"}).substr(0, 255)};
  if (!record.text.empty() && is_of_error_level(json)) record.text += "\nERROR: " + last_line(record.text);
  if (const auto trace = first_text(json, {"exc_info", "exception", "traceback", "stack_trace", "error"});
      !trace.empty())
    record.text += "\n" + trace;
  return record.text.empty() ? std::nullopt : std::optional(std::move(record));
}

}  // namespace ddpdoctor
