/*
 * local-completion: a writer commits to a coordinator, which tells the store to apply the record.
 * Fixed, the store also waits for the WRITE's immediate.
 *
 * third-host store ::: third-host coordinator STORE ::: third-host writer STORE COORDINATOR
 */
#include "peer.h"

enum { RECORD = 300, COMMITS = 3, DATA_PORT = 5000, APPLY_PORT, COMMIT_PORT };

static void store(void)
{
    struct ibv_mr *log = pin(COMMITS * RECORD);
    int coordinator = serve(APPLY_PORT), writer = serve(DATA_PORT);
    struct peer *p = join(writer, log, COMMITS, 0);
    for (int i = 0; FIXED && i < COMMITS; i++)
        expect(p, i, 0, 1);
    for (int i = 0; i < COMMITS; i++) {
        int index;
        get(coordinator, &index, sizeof index);
        if (FIXED)
            assert(ntohl(reap_success(p).imm_data) == RECORD);
        for (int at = 0; at < RECORD; at++)
            if (((char *)log->addr)[index * RECORD + at] != 'a' + index)
                abort();
    }
    meet(writer);
}

static void coordinator(const char *store_name)
{
    int to_store = dial(store_name, APPLY_PORT), writer = serve(COMMIT_PORT);
    for (int i = 0; i < COMMITS; i++) {
        int index;
        get(writer, &index, sizeof index);
        put(to_store, &index, sizeof index);
    }
}

static void writer(const char *store_name, const char *coordinator_name)
{
    struct ibv_mr *log = pin(COMMITS * RECORD);
    int to_coordinator = dial(coordinator_name, COMMIT_PORT), to_store = dial(store_name, DATA_PORT);
    struct peer *p = join(to_store, log, COMMITS, 0);
    for (int index = 0; index < COMMITS; index++) {
        memset((char *)log->addr + index * RECORD, 'a' + index, RECORD);
        submit(p, FIXED ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, index, index * RECORD, RECORD, IBV_SEND_SIGNALED);
        reap_success(p);
        put(to_coordinator, &index, sizeof index);
    }
    meet(to_store);
}

int main(int argc, char **argv)
{
    if (argc == 4)
        writer(argv[2], argv[3]);
    else if (argc == 3)
        coordinator(argv[2]);
    else
        store();
}
