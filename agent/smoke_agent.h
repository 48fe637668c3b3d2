#pragma once

#include "cluster/group/group.h"
#include "cluster/group/requests.h"
#include "system/process/child.h"

namespace ddpdoctor {

// The part of the Agent that loads links and devices, which it does only if its own user asked for that stage.
class SmokeAgent {
 public:
  using Respond = Responder::Respond;

  SmokeAgent(EventLoop& loop, std::string token) : loop_(loop), token_(std::move(token)) {}

  void serve(Group& group) { group_ = &group; }
  void drop_work();

  void run(const VitalsRequest& request, const Respond& respond);
  void run(const LinkListenRequest& request, const Respond& respond);
  void run(const LinkRequest& request, const Respond& respond);
  void run(const ProductRequest& request, const std::string& nccl_path, const Respond& respond);

 private:
  bool is_asked_for(SmokeStage stage) const;

  EventLoop& loop_;
  std::string token_;
  Group* group_ = nullptr;
  std::unique_ptr<Child> listener_;
  // One look and two link tests at a time, and one product for each device.
  std::shared_ptr<void> vitals_;
  std::vector<std::shared_ptr<void>> link_tests_;
  std::map<std::optional<int>, std::shared_ptr<void>> products_;
};

}  // namespace ddpdoctor
