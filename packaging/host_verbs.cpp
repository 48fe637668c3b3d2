// Takes the place of libibverbs in the wheel and the tarball, and passes each call to the host's own. That one matches
// the host's RDMA drivers, and a host without RDMA need not have it.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>

#undef ibv_query_port
#undef ibv_reg_mr

namespace {

template <class Function>
Function* hosts(const char* name) {
  static void* const library = ::dlopen("libibverbs.so.1", RTLD_NOW);
  return library != nullptr ? reinterpret_cast<Function*>(::dlsym(library, name)) : nullptr;
}

}  // namespace

#define HOSTS(function) hosts<decltype(function)>(#function)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
// Every other call needs a device from this list, and so has a library.
ibv_device** ibv_get_device_list(int* count) {
  if (auto* call = HOSTS(ibv_get_device_list)) return call(count);
  if (count != nullptr) *count = 0;
  errno = ENOSYS;
  return nullptr;
}

// It came with the optional kinds of access, in rdma-core 28.
ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, std::size_t length, std::uint64_t seen_at, unsigned access) {
  if (auto* call = HOSTS(ibv_reg_mr_iova2)) return call(domain, address, length, seen_at, access);
  return ibv_reg_mr(domain, address, length, static_cast<int>(access) & ~IBV_ACCESS_OPTIONAL_RANGE);
}

ibv_context* ibv_open_device(ibv_device* device) { return HOSTS(ibv_open_device)(device); }
int ibv_close_device(ibv_context* context) { return HOSTS(ibv_close_device)(context); }
void ibv_free_device_list(ibv_device** list) { HOSTS(ibv_free_device_list)(list); }
const char* ibv_get_device_name(ibv_device* device) { return HOSTS(ibv_get_device_name)(device); }
int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  return HOSTS(ibv_query_device)(context, attributes);
}
int ibv_query_port(ibv_context* context, std::uint8_t port, _compat_ibv_port_attr* attributes) {
  return HOSTS(ibv_query_port)(context, port, attributes);
}
int ibv_query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid) {
  return HOSTS(ibv_query_gid)(context, port, index, gid);
}
ibv_pd* ibv_alloc_pd(ibv_context* context) { return HOSTS(ibv_alloc_pd)(context); }
int ibv_dealloc_pd(ibv_pd* domain) { return HOSTS(ibv_dealloc_pd)(domain); }
ibv_mr* ibv_reg_mr(ibv_pd* domain, void* address, std::size_t length, int access) {
  return HOSTS(ibv_reg_mr)(domain, address, length, access);
}
int ibv_dereg_mr(ibv_mr* region) { return HOSTS(ibv_dereg_mr)(region); }
ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) { return HOSTS(ibv_create_comp_channel)(context); }
int ibv_destroy_comp_channel(ibv_comp_channel* channel) { return HOSTS(ibv_destroy_comp_channel)(channel); }
ibv_cq* ibv_create_cq(ibv_context* context, int size, void* tag, ibv_comp_channel* channel, int vector) {
  return HOSTS(ibv_create_cq)(context, size, tag, channel, vector);
}
int ibv_destroy_cq(ibv_cq* queue) { return HOSTS(ibv_destroy_cq)(queue); }
int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** tag) {
  return HOSTS(ibv_get_cq_event)(channel, queue, tag);
}
void ibv_ack_cq_events(ibv_cq* queue, unsigned count) { HOSTS(ibv_ack_cq_events)(queue, count); }
ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) { return HOSTS(ibv_create_qp)(domain, attributes); }
int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  return HOSTS(ibv_modify_qp)(pair, attributes, mask);
}
int ibv_destroy_qp(ibv_qp* pair) { return HOSTS(ibv_destroy_qp)(pair); }
const char* ibv_port_state_str(ibv_port_state state) { return HOSTS(ibv_port_state_str)(state); }
const char* ibv_wc_status_str(ibv_wc_status status) { return HOSTS(ibv_wc_status_str)(status); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
