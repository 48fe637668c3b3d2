#include "agent/smoke_agent.h"

#include "probes/gpu/product_probe.h"
#include "probes/host/host.h"
#include "probes/network/link_probe.h"
#include "system/network/socket.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

void SmokeAgent::drop_work() {
  listener_.reset();
  vitals_.reset();
  link_tests_.clear();
  products_.clear();
}

bool SmokeAgent::is_asked_for(SmokeStage stage) const {
  const auto& smoke = group_->self().launch.smoke;
  return smoke && smoke->has(stage);
}

void SmokeAgent::run(const VitalsRequest& request, const Respond& respond) {
  const auto& self = group_->self();
  if (!self.launch.smoke) return respond(Nothing{});
  const auto interface = self.host.interface_named(request.interface) != nullptr ? request.interface : "";
  vitals_ = std::make_shared<ChildTask<Vitals>>(
      loop_, bounded(request.limit), [&] { return read_vitals(self.host, interface); }, Vitals{}, respond);
}

void SmokeAgent::run(const LinkListenRequest& request, const Respond& respond) {
  if (!is_asked_for(SmokeStage::links)) return respond(Nothing{});
  const auto serve = [&](const ParentPipe& parent) {
    const auto socket = listen_tcp(request.address, 0);
    if (!socket.fd) return;
    parent.send(std::to_string(local_endpoint(socket.fd.get()).port));
    serve_link_tests(socket.fd, group_->self().id, token_);
  };
  const auto answer = [respond, has_answered = std::make_shared<bool>()](const std::string& news) {
    if (std::exchange(*has_answered, true)) return;
    const auto port = parse_integer(news);
    respond(port ? Listening{{static_cast<Port>(*port)}} : Listening{.error = "its listener " + news});
  };
  listener_ =
      std::make_unique<Child>(loop_, serve, Child::Handlers{answer, [answer](const Exit& how) { answer(how.text); }});
}

void SmokeAgent::run(const LinkRequest& request, const Respond& respond) {
  const Member* peer = group_->member(request.member);
  if (!is_asked_for(SmokeStage::links) || peer == nullptr || peer->host.interface_with(request.to.address) == nullptr)
    return respond(Nothing{});
  const LinkTarget target{request.to,
                          request.member,
                          token_,
                          std::min(request.length, longest_link_test),
                          bounded(request.patience),
                          request.counts_losses};
  if (link_tests_.size() == 2) link_tests_.erase(link_tests_.begin());
  link_tests_.emplace_back() = std::make_shared<ChildTask<LinkResult>>(
      loop_, 2 * (target.length + target.patience), [&] { return test_link(target); },
      LinkResult{.error = "the test did not end in time"}, respond);
}

void SmokeAgent::run(const ProductRequest& request, const std::string& nccl_path, const Respond& respond) {
  auto plan = request.plan;
  if (!is_asked_for(SmokeStage::compute) || (plan.gpu && group_->self().host.cuda.gpu_at(*plan.gpu) == nullptr))
    return respond(Nothing{});
  plan.length = std::min<Duration>(plan.length, 2s);
  plan.limit = bounded(plan.limit);
  products_[plan.gpu] = std::make_shared<ProductProbe>(loop_, plan, nccl_path, respond);
}

}  // namespace ddpdoctor
