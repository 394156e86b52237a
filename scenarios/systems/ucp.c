/* Two hosts on the UCP API. Usage: ucp CASE [SERVER]. UCX_TLS picks the transport. */
#include "connect.h"
#include <string.h>
#include <ucp/api/ucp.h>

enum { SIZE = 256 << 10, ROUNDS = 3, MESSAGE_ID = 1 };

static int tcp, is_client;
static ucp_worker_h worker;
static ucp_ep_h peer;
static ucp_rkey_h rkey;
static uint64_t remote;
/* The peer reaches the first. */
static _Alignas(4096) unsigned char exposed[SIZE], local[SIZE];
static const ucp_request_param_t plain;

static void await(void *request)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    if (!request)
        return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    CHECK(ucp_request_check_status(request) == UCS_OK);
    ucp_request_free(request);
}

static void notify(void) { CHECK(write(tcp, "", 1) == 1); }

static void await_notice(void)
{
    char notice;
    while (recv(tcp, &notice, 1, MSG_DONTWAIT) != 1)
        ucp_worker_progress(worker);
}

static void meet(void) { notify(), await_notice(); }

/* Gives the peer's bytes, which last until the next call. */
static void *swap(const void *own, size_t size)
{
    static _Alignas(8) char theirs[4096];
    CHECK(write(tcp, &size, sizeof size) == sizeof size && write(tcp, own, size) == (ssize_t)size);
    CHECK(recv(tcp, &size, sizeof size, MSG_WAITALL) == sizeof size && size <= sizeof theirs);
    CHECK(recv(tcp, theirs, size, MSG_WAITALL) == (ssize_t)size);
    return theirs;
}

static void join(void)
{
    uint64_t features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP;
    ucp_context_h context;
    ucp_address_t *address;
    ucp_mem_h region;
    void *packed;
    size_t size;
    CHECK(ucp_init(&(ucp_params_t){ .field_mask = UCP_PARAM_FIELD_FEATURES, .features = features }, NULL, &context) == UCS_OK);
    CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK);
    CHECK(ucp_worker_get_address(worker, &address, &size) == UCS_OK);
    ucp_ep_params_t to = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = swap(address, size) };
    CHECK(ucp_ep_create(worker, &to, &peer) == UCS_OK);
    ucp_mem_map_params_t range = { UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH, exposed, SIZE };
    CHECK(ucp_mem_map(context, &range, &region) == UCS_OK && ucp_rkey_pack(context, region, &packed, &size) == UCS_OK);
    CHECK(ucp_ep_rkey_unpack(peer, swap(packed, size), &rkey) == UCS_OK);
    remote = *(uint64_t *)swap(&(void *){ exposed }, 8);
    await(ucp_ep_flush_nbx(peer, &plain));
    meet();
}

static void check_filled(const unsigned char *bytes, size_t size, int value)
{
    if (bytes[0] != value || memcmp(bytes, bytes + 1, size - 1) != 0)
        FAIL("some of the %zu bytes are stale", size);
}

static ucs_status_t on_message(void *count, const void *header, size_t header_size, void *data, size_t size, const ucp_am_recv_param_t *how)
{
    check_filled(data, size, 9);
    ++*(int *)count;
    return UCS_OK;
}

static void messages(void)
{
    static int count;
    ucp_am_handler_param_t handler = { UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG, MESSAGE_ID, 0, on_message, &count };
    CHECK(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK);
    meet();
    for (size_t size = 8, round = 1; size <= SIZE; size *= 8, round++) {
        memset(local, round, size);
        void *receive = ucp_tag_recv_nbx(worker, exposed, size, round, -1, &plain);
        await(ucp_tag_send_nbx(peer, local, size, round, &plain));
        await(receive);
        check_filled(exposed, size, round);
    }
    memset(local, 9, SIZE);
    ucp_request_param_t eager = { .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_EAGER };
    for (size_t size = 8; size <= 32768; size *= 8)
        await(ucp_am_send_nbx(peer, MESSAGE_ID, NULL, 0, local, size, &eager));
    /* It sleeps on the worker's events. */
    while (count < 5)
        if (!ucp_worker_progress(worker))
            CHECK(ucp_worker_wait(worker) == UCS_OK);
}

static uint64_t atomic(ucp_atomic_op_t op, size_t size, uint64_t operand, uint64_t result)
{
    ucp_request_param_t how = { .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER, .datatype = ucp_dt_make_contig(size), .reply_buffer = &result };
    await(ucp_atomic_op_nbx(peer, op, &operand, 1, remote, rkey, &how));
    return result;
}

static void one_sided(void)
{
    for (size_t size = 8, round = 1; size <= SIZE; size *= 8, round++) {
        memset(local, round, size);
        await(ucp_put_nbx(peer, local, size, remote, rkey, &plain));
        await(ucp_ep_flush_nbx(peer, &plain));
        memset(local, 0, size);
        await(ucp_get_nbx(peer, local, size, remote, rkey, &plain));
        check_filled(local, size, round);
    }
    for (size_t size = 4; size <= 8; size += 4) {
        atomic(UCP_ATOMIC_OP_SWAP, size, 0x1ff, 0);
        CHECK(atomic(UCP_ATOMIC_OP_ADD, size, 0x101, 0) == 0x1ff);
        CHECK(atomic(UCP_ATOMIC_OP_OR, size, 0x11, 0) == 0x300);
        CHECK(atomic(UCP_ATOMIC_OP_XOR, size, 0x110, 0) == 0x311);
        CHECK(atomic(UCP_ATOMIC_OP_AND, size, 0x2f0, 0) == 0x201);
        CHECK(atomic(UCP_ATOMIC_OP_CSWAP, size, 1, 7) == 0x200);
        CHECK(atomic(UCP_ATOMIC_OP_CSWAP, size, 0x200, 7) == 0x200);
        CHECK(atomic(UCP_ATOMIC_OP_ADD, size, 0, 0) == 7);
    }
}

static void operations(void) { messages(), meet(), one_sided(); }

enum wait { FOR_COMPLETION, FOR_FLUSH, FOR_VISIBILITY };

/* The server puts a record into the client, and then says so by TCP. */
static void deliver(size_t size, enum wait wait)
{
    for (int round = 1; round <= ROUNDS; round++, meet()) {
        if (is_client) {
            await_notice();
            check_filled(exposed, size, round);
            continue;
        }
        memset(local, round, size);
        await(ucp_put_nbx(peer, local, size, remote, rkey, &plain)); /* the user's put */
        if (wait >= FOR_FLUSH)
            await(ucp_ep_flush_nbx(peer, &plain));
        if (wait == FOR_VISIBILITY)
            await(ucp_get_nbx(peer, local, 1, remote + size - 1, rkey, &plain));
        notify();
    }
}

static void nothing(void) {}
static void local_completion(void) { deliver(512, FOR_COMPLETION); }
static void stale_tail(void) { deliver(128 << 10, FOR_FLUSH); }
static void reads_back(void) { deliver(512, FOR_VISIBILITY), deliver(128 << 10, FOR_VISIBILITY); }

int main(int argc, char **argv)
{
#define CASE(name) { #name, name }
    static const struct { const char *name; void (*run)(void); } cases[] = { CASE(nothing), CASE(operations), CASE(local_completion), CASE(stale_tail), CASE(reads_back) };
    CHECK(argc > 1);
    is_client = argc > 2;
    tcp = tcp_open(is_client ? argv[2] : NULL);
    join();
    size_t i = 0;
    while (strcmp(cases[i].name, argv[1]) != 0)
        CHECK(++i < sizeof cases / sizeof *cases);
    cases[i].run();
    meet();
    /* Unmapping and closing are left to the end of the process. */
    _exit(0);
}
