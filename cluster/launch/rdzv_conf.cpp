
#include <algorithm>

#include <fmt/format.h>

#include "cluster/launch/python_text.h"
#include "cluster/launch/torchrun.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// The most that Python's timedelta holds.
constexpr std::int64_t longest_timedelta_s = 86'400LL * 999'999'999;

class RdzvConf {
 public:
  explicit RdzvConf(std::string_view text) {
    if (python_strip(text).empty()) return;
    for (const std::string_view pair : split(text, ',')) {
      const auto equals = std::min(pair.find('='), pair.size());
      const std::string key(python_strip(pair.substr(0, equals)));
      values_[key] = lower_case(python_strip(pair.substr(std::min(equals + 1, pair.size()))));
      if (key.empty() || values_[key].empty()) complain("expected KEY=VALUE pairs separated by commas");
      if (contains(words("backend endpoint run_id min_nodes max_nodes local_addr self"), key))
        complain(fmt::format("torchrun takes {} only from its own flags", key));
    }
  }

  void require_seconds(const std::string& key, bool must_be_positive) {
    if (!values_.contains(key)) return;
    const auto value = python_int(values_.at(key));
    if (!value || *value > longest_timedelta_s || *value < (must_be_positive ? 1 : -longest_timedelta_s))
      complain(fmt::format("{} must be whole seconds{}, with no unit", key, must_be_positive ? " above 0" : ""));
  }

  void require_number(const std::string& key) {
    if (values_.contains(key) && !python_int(values_.at(key))) complain(key + " must be a whole number");
  }

  // Nothing where the key is absent or has neither kind of value.
  std::optional<bool> choice(const std::string& key, std::string_view yes, std::string_view no) {
    if (!values_.contains(key)) return std::nullopt;
    if (contains(words(yes), values_.at(key))) return true;
    if (contains(words(no), values_.at(key))) return false;
    complain(fmt::format("{} must be {} or {}", key, words(yes).front(), words(no).front()));
    return std::nullopt;
  }

  const std::string& first_complaint() const { return complaint_; }

 private:
  void complain(std::string why) {
    if (complaint_.empty()) complaint_ = std::move(why);
  }

  std::map<std::string, std::string> values_;
  std::string complaint_;
};

}  // namespace

bool read_rdzv_conf(Settings& settings, Launch& launch) {
  launch.rdzv_conf = settings.find("--rdzv-conf", "PET_RDZV_CONF");
  RdzvConf conf(launch.rdzv_conf.value);
  bool is_in_a_file = false;
  if (launch.launcher == Launcher::torchrun_static) {
    conf.require_seconds("timeout", false);
  } else {
    is_in_a_file = conf.choice("store_type", "file", "tcp").value_or(false);
    if (!is_in_a_file) {
      launch.is_host = conf.choice("is_host", "1 true t yes y", "0 false f no n");
      conf.require_seconds("read_timeout", true);
    }
    for (const auto& key : words("join last_call close heartbeat")) conf.require_seconds(key + "_timeout", true);
    conf.require_seconds("keep_alive_interval", false);
    conf.require_number("keep_alive_max_attempt");
  }
  if (!conf.first_complaint().empty()) settings.reject(launch.rdzv_conf, conf.first_complaint());
  return is_in_a_file;
}

}  // namespace ddpdoctor
