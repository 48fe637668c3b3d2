#pragma once

#include "cluster/group/group.h"
#include "probes/job/job_probe.h"

namespace ddpdoctor {

// The Agent's part for the job's own command. A peer can change only where and as whom the stand-in ranks meet.
class JobAgent {
 public:
  using Respond = Responder::Respond;

  JobAgent(EventLoop& loop, JobCommand command) : loop_(loop), command_(std::move(command)) {}

  void serve(Group& group) { group_ = &group; }
  std::string_view activity() const { return rehearsal_ ? "Rehearsing the launch" : ""; }
  void run(const JobRequest& request, const Respond& respond);
  void run(const RehearsalRequest& request, const Respond& respond);
  void run(const StopRehearsalRequest& request, const Respond& respond);
  void drop_work();

 private:
  bool may_change(const std::string& setting, const std::optional<std::string>& value) const;
  bool leads_into_group(std::string master) const;

  EventLoop& loop_;
  JobCommand command_;
  Group* group_ = nullptr;
  std::unique_ptr<JobProbe> probe_;
  std::unique_ptr<RehearsalRun> rehearsal_;
};

}  // namespace ddpdoctor
