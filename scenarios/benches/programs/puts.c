/* Twenty puts over UCX, each flushed. Usage: puts [SERVER]. */
#include "connect.h"
#include <ucp/api/ucp.h>

enum { PUTS = 20, SIZE = 4096 };

static int tcp;
static ucp_worker_h worker;
static const ucp_request_param_t plain;

static void await(void *request)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    if (!request)
        return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    ucp_request_free(request);
}

static void meet(void)
{
    tcp_notify(tcp);
    while (recv(tcp, &(char){0}, 1, MSG_DONTWAIT) != 1)
        ucp_worker_progress(worker);
}

/* Gives the peer's bytes. */
static void *swap(const void *own, size_t size)
{
    tcp_send(tcp, &size, sizeof size);
    tcp_send(tcp, own, size);
    tcp_receive(tcp, &size, sizeof size);
    void *theirs = malloc(size);
    tcp_receive(tcp, theirs, size);
    return theirs;
}

int main(int argc, char **argv)
{
    static char exposed[SIZE], local[SIZE];
    ucp_context_h context;
    ucp_address_t *address;
    ucp_ep_h peer;
    ucp_mem_h region;
    ucp_rkey_h rkey;
    void *packed;
    size_t size;
    tcp = tcp_open(argc > 1 ? argv[1] : NULL);
    CHECK(ucp_init(&(ucp_params_t){ .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA }, NULL, &context) == UCS_OK);
    CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK);
    CHECK(ucp_worker_get_address(worker, &address, &size) == UCS_OK);
    ucp_ep_params_t to = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = swap(address, size) };
    CHECK(ucp_ep_create(worker, &to, &peer) == UCS_OK);
    ucp_mem_map_params_t range = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH, .address = exposed, .length = SIZE,
    };
    CHECK(ucp_mem_map(context, &range, &region) == UCS_OK && ucp_rkey_pack(context, region, &packed, &size) == UCS_OK);
    CHECK(ucp_ep_rkey_unpack(peer, swap(packed, size), &rkey) == UCS_OK);
    uint64_t remote = *(uint64_t *)swap(&(void *){ exposed }, sizeof remote);
    for (int put = 0; argc > 1 && put < PUTS; put++) {
        await(ucp_put_nbx(peer, local, SIZE, remote, rkey, &plain));
        await(ucp_ep_flush_nbx(peer, &plain));
    }
    meet();
    ucp_rkey_destroy(rkey);
    await(ucp_ep_close_nb(peer, UCP_EP_CLOSE_MODE_FLUSH));
    meet();
    ucp_mem_unmap(context, region);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}
