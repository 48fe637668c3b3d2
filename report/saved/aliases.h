// Stand-ins for whatever says whose cluster a report is of. It must meet all the text before it replaces any.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "system/network/address.h"
#include "system/text/text.h"

namespace ddpdoctor {

class Aliases {
 public:
  // "gpu12.example.org" becomes "hosta12.domain1.example". The number stays, so that "gpu[1-4]" can follow.
  void add_host(std::string_view name);
  void add_user(std::string_view name);
  void add_path(std::string_view path);
  // It may be all digits.
  void add_serial(std::string_view number);
  void add_label(std::string_view text, std::string_view kind);
  // It becomes a number of as many digits. A word that is too short for a digest, or not hexadecimal, is left alone.
  void add_digest(std::string_view text);
  // What looks like a digest, but was drawn at random.
  void keep(std::string_view text);
  void add_address(const IpAddress& address) { addresses_.insert(address); }
  // Adds what the text itself shows to be an address, a host or a user.
  void learn(std::string_view text);

  IpAddress replace(const IpAddress& address);
  std::string replace(std::string_view text);

 private:
  struct Word {
    std::string alias;
    bool is_whole = false;
    bool is_stem = false;  // a number or a range of them follows
  };

  // What is at the start of a text, and what stands in for it.
  struct Match {
    std::size_t length = 0;
    std::string alias;
  };

  Word& word(std::string_view text, const std::function<std::string()>& make_alias);
  std::string numbered(std::string_view kind, std::string_view text);
  std::string path_alias(std::string_view path);
  std::string host_alias();
  std::string digest_alias(std::string_view digest);

  Match match_word(std::string_view text) const;
  Match match_address(std::string_view text);
  Match match_hardware(std::string_view text);
  Match match_private(std::string_view text);
  Match match_path(std::string_view text);

  std::map<std::string, Word, std::less<>> words_;
  std::set<std::size_t, std::greater<>> lengths_;  // of those
  std::map<std::string, std::map<std::string, std::size_t>> numbers_;
  std::size_t hosts_ = 0;
  std::set<IpAddress> addresses_;
  std::map<IpAddress, IpAddress> address_aliases_;
};

}  // namespace ddpdoctor
