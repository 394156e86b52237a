/*
 * Each of two threads raises its flag and then looks at the other's, as a consumer does before it sleeps.
 * At least one must see the other's, if something keeps the load behind the store.
 *
 * Usage: barriers none | fence | exchange | membarrier | message
 */
#include "connect.h"
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>

static const char *way;
static volatile int flags[2], seen[2], data, other;

static void *raise_and_look(void *argument)
{
    int own = argument != NULL;
    if (way[0] == 'e') {
        __atomic_exchange_n(&flags[own], 1, __ATOMIC_SEQ_CST);
    } else if (way[0] == 'f') {
        flags[own] = 1;
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    } else if (way[0] == 'm' && own) {
        flags[own] = 1;
        CHECK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0);
    } else {
        flags[own] = 1;
    }
    seen[own] = flags[!own];
    return NULL;
}

static void *check_message(void *is_ready)
{
    while (!*(volatile int *)is_ready)
        ;
    CHECK(data == 1);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && open_nic(0));
    CHECK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0);
    way = argv[1];
    pthread_t threads[2];
    if (!strcmp(way, "message")) {
        /* Stores stay in order, even if the later one is to the thread's own frame. */
        volatile int is_ready = 0;
        CHECK(pthread_create(threads, NULL, check_message, (void *)&is_ready) == 0);
        data = 1, is_ready = 1;
        return other + pthread_join(threads[0], NULL);
    }
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, raise_and_look, i ? &threads : NULL) == 0);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(seen[0] || seen[1]);
    return 0;
}
