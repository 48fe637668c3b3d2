#include "report/saved/saved_json.h"

#include <fmt/format.h>

#include "facts/limits.h"
#include "report/json/json_report.h"
#include "system/json.h"

namespace ddpdoctor {

Json parse_report(std::string_view text) {
  text = trim(text);
  if (text.empty()) throw UnusableReport("it is empty");
  if (text.starts_with("\x1f\x8b")) throw UnusableReport("it is packed with gzip; unpack it first");
  if (!text.starts_with('{')) throw UnusableReport("it is not a whole JSON report, such as --json FILE writes");
  // A fix has a key for each node.
  if (!json_detail::has_modest_shape(text, limits::members))
    throw UnusableReport("it is not a whole JSON report: it is nested too deeply, or has keys that no report has");
  Json json;
  try {
    json = Json::parse(text);
  } catch (const Json::parse_error& error) {
    const auto line = std::ranges::count(text.substr(0, error.byte), '\n') + 1;
    throw UnusableReport(fmt::format("it is not a whole JSON report: it is {} at line {}",
                                     error.byte > text.size() ? "cut off" : "damaged", line));
  } catch (const Json::exception&) {
    throw UnusableReport("it is not a whole JSON report: a number in it is out of range");
  }
  const auto schema = json.find("schema");
  if (schema == json.end() || !schema->is_number() || *schema < 1)
    throw UnusableReport("it is not a whole JSON report of ddpdoctor's: it has no schema");
  if (*schema > report_schema) {
    throw UnusableReport(fmt::format("a newer ddpdoctor wrote it, in schema {}; this one reads up to {}",
                                     schema->dump(), report_schema));
  }
  return json;
}

}  // namespace ddpdoctor
