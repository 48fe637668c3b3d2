#pragma once

#include "cluster/group/control_channel.h"

namespace ddpdoctor {

// The coordinating end of the control channel: a star of links, over which it asks members to run probes.
class Coordinator {
 public:
  Coordinator(Member& self, Responder& own_responder, Duration silence);

  void admit(std::unique_ptr<ControlChannel> channel, Member member);
  // This doctor has joined another, and its members are to follow.
  void send_on(const Redirect& redirect);
  void send_on(std::unique_ptr<ControlChannel> channel, const Redirect& redirect);

  // Including this doctor, and those that have left but were not excused.
  Roster roster() const;
  std::size_t size() const { return guests_.size() + 1 - excused_; }
  const Member* member(const std::string& id) const;
  // Changes whenever someone arrives or is sent on.
  int revision() const { return revision_; }

  void ask(const std::string& id, const Request& request, Responder::Respond respond);
  // Withdraws every open request.
  void drop_work();
  // Takes the members that still owe an answer for frozen.
  void give_up_on_debtors();
  void broadcast(const Message& message);

  const std::vector<Departure>& departures() const { return departures_; }
  void note_departure(const std::string& id, Leaving how);
  // Takes those who have left off the roster, for good.
  void excuse_departed();
  // Those, after any that an earlier coordinator excused.
  const std::vector<Dropout>& dropouts() const { return dropouts_; }
  void inherit(std::vector<Dropout> dropouts) { dropouts_ = std::move(dropouts); }
  bool told_to_stop_waiting() const { return told_to_stop_waiting_; }
  bool all_reports_written() const;

 private:
  struct Guest {
    Member member;
    std::unique_ptr<ControlChannel> channel;
    bool report_written = false;
    bool is_excused = false;
  };
  struct OpenRequest {
    std::string member;
    Responder::Respond respond;
  };
  void on_message(const std::string& id, Message message);
  void on_reply(const std::string& id, Reply reply);
  void lose(const std::string& id, Leaving how);

  Member& self_;
  Responder& own_responder_;
  Duration silence_;
  std::map<std::string, Guest> guests_;
  std::vector<std::unique_ptr<ControlChannel>> sent_on_;  // kept open so that the redirection is delivered
  std::map<std::uint64_t, OpenRequest> open_requests_;
  std::uint64_t requests_made_ = 0;
  std::vector<Departure> departures_;
  std::vector<Dropout> dropouts_;
  std::size_t excused_ = 0;  // of the guests
  int revision_ = 0;
  bool told_to_stop_waiting_ = false;
};

}  // namespace ddpdoctor
