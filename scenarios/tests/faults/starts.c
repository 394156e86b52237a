/* `starts ROLE`: hosts that show when they start. All reach the first host, and then say the time. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <time.h>

#include "connect.h"

static int listen_for_clients(void)
{
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in any = { AF_INET, htons(7471), { 0 }, { 0 } };
    CHECK(bind(listener, (struct sockaddr *)&any, sizeof any) == 0 && listen(listener, 8) == 0);
    return listener;
}

/* The mistake of "narrow": it has room for one waiting client. */
static void serve(const char *role, struct ibv_cq *cq)
{
    int listener = listen_for_clients();
    puts("listening");
    for (;;) {
        struct pollfd waiting = { listener, POLLIN, 0 };
        if (strcmp(role, "polls") == 0)
            CHECK(ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) == 0);
        if (poll(&waiting, 1, strcmp(role, "polls") == 0 ? 0 : 100) == 0)
            continue;
        int client = accept(listener, NULL, NULL);
        tcp_wait(client);
        if (strcmp(role, "narrow") == 0 && poll(&waiting, 1, 0) == 1)
            abort();
        tcp_notify(client);
        close(client);
    }
}

int main(int argc, char **argv)
{
    const char *role = argv[1];
    struct timespec time;
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK(clock_gettime(CLOCK_MONOTONIC, &time) == 0);
    printf("started at %ld ms\n", time.tv_sec * 1000 + time.tv_nsec / 1000000);
    struct connection c = create_connection(register_memory(open_nic(0), &time, sizeof time), 1, 1);
    if (argc > 2)
        tcp_barrier(tcp_open(argv[2]));
    if (strcmp(role, "slow") == 0)
        usleep(300000);
    if (strcmp(role, "client") == 0)
        return 0;
    if (strcmp(role, "lingers") == 0)
        return sleep(5);
    serve(role, c.cq);
}
