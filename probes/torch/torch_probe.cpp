#include "probes/torch/torch_probe.h"

#include <unistd.h>

#include <utility>

#include <fmt/format.h>

#include "probes/torch/python.h"
#include "system/codec.h"
#include "system/files.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view script =
#include "probes/torch/torch_probe.py.inc"
    ;
constexpr std::string_view marker = "ddpdoctor-view ";  // as in the script, whose every such line is all that it knows

}  // namespace

TorchProbe::TorchProbe(EventLoop& loop, const std::string& python, const std::vector<Backend>& backends,
                       const std::vector<int>& gpus, const Changes& changes, Duration limit,
                       std::function<void(TorchView)> done)
    : done_(std::move(done)), deadline_(loop) {
  Strings names;
  for (const auto backend : backends) names.emplace_back(name_of(backend));
  const auto body = [&](const ParentPipe& /*parent*/) {
    change_process_environment(changes);
    const int error = become(python_command(
        {python}, script, {fmt::to_string(seconds(limit)), join(names, ","), fmt::to_string(fmt::join(gpus, ","))}));
    write_all(STDOUT_FILENO,
              fmt::format("{}{}\n", marker, encode(TorchView{.error = "it can't be run: " + error_text(error)})));
  };
  child_ = std::make_unique<Child>(loop, body,
                                   Child::Handlers{[](const std::string& /*body*/) {},
                                                   [this](const Exit& how) { finish("it " + how.text, false); }});
  const auto total = limit * (1 + std::ssize(backends));
  deadline_.start(total, [this, total] { finish("no answer within " + duration_text(total), true); });
}

void TorchProbe::finish(const std::string& trouble, bool timed_out) {
  constexpr std::size_t longest = 300;
  TorchView view;
  std::string last_words;
  for (const auto& line : split(child_->output(), '\n')) {
    const auto at = line.find(marker);
    if (at == std::string::npos && !trim(line).empty()) last_words = trim(line).substr(0, longest);
    if (at != std::string::npos) view = decode<TorchView>(line.substr(at + marker.size())).value_or(view);
  }
  view.timed_out = timed_out;
  if (view.version.empty() && view.error.empty()) {
    view.error = last_words.empty() || timed_out ? trouble : fmt::format("{}, after {}", trouble, shown(last_words));
  }
  child_.reset();
  deadline_.cancel();
  std::exchange(done_, nullptr)(std::move(view));
}

}  // namespace ddpdoctor
