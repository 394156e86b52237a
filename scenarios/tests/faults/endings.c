/* `endings CASE [SERVER]`: the ways in which processes and hosts end. */
#define _GNU_SOURCE
#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "connect.h"

static const char *name, *server;
static volatile int memory[2];
static struct connection c;
static int tcp;

static bool is(const char *prefix) { return strncmp(name, prefix, strlen(prefix)) == 0; }

static void child(void)
{
    pid_t pid = fork();
    if (pid == 0) {
        assert(!is("child_aborts"));
        if (is("child_faults"))
            *(volatile int *)8 = 1;
        if (is("child_exits"))
            exit(3);
        if (is("child_kills"))
            exit(kill(getppid(), SIGKILL));
        pause();
    }
    usleep(1000);
    kill(pid, SIGABRT);
    wait(NULL);
}

/* As a database does, which tests its memory before it dies. */
static void report_crash(int number)
{
    static volatile unsigned words[1 << 20];
    for (unsigned i = 0; i < 1u << 28; i++)
        words[i % (1 << 20)] += i;
    signal(number, SIG_DFL);
}

/* What the server does once its client has gone. */
static void outlive(void)
{
    CHECK(read(tcp, &(char){0}, 1) == 0);
    if (is("daemon_late"))
        sleep(11);
    for (int tick = 0; is("daemon_ticks") && tick < 9000; tick++)
        usleep(1000);
    while (is("daemon_naps"))
        usleep(10);
    while (is("daemon_polls"))
        ibv_poll_cq(c.cq, 1, &(struct ibv_wc){0});
    if (is("daemon_waits"))
        pause();
    if (is("daemon_reports")) {
        signal(SIGSEGV, report_crash);
        *(volatile int *)8 = 1;
    }
    if (strstr(name, "exits"))
        exit(1);
    assert(!"the client's state is gone");
}

/* The client takes a failed WRITE for done, and tells the server if `tells`. */
static void write_blindly(bool tells)
{
    memory[1] = 42;
    post_send(&c, IBV_WR_RDMA_WRITE, 0, (void *)&memory[1], sizeof(int), 0);
    post_send(&c, IBV_WR_RDMA_READ, 0, (void *)&memory[1], sizeof(int), 0);
    for (int polled = 0; polled < 2;)
        polled += ibv_poll_cq(c.cq, 1, &(struct ibv_wc){0});
    if (tells)
        tcp_notify(tcp);
    tcp_wait(tcp);
}

static void await_data(void)
{
    if (is("data_told"))
        tcp_wait(tcp);
    if (is("data_told_late"))
        usleep(5000);
    if (is("data_by_poll"))
        poll(&(struct pollfd){ tcp, POLLIN, 0 }, 1, 100);
    for (int nap = 0; is("data_by_naps") && nap < 100; nap++)
        usleep(1000);
    tcp_notify(tcp);
    if (memory[0] != 42)
        FAIL("no data at %p", (void *)memory);
}

int main(int argc, char **argv)
{
    name = argv[1];
    server = argc > 2 ? argv[2] : NULL;
    if (is("detached") && !server)
        CHECK(daemon(1, 1) == 0);
    struct ibv_mr *mr = register_memory(open_nic(0), (void *)memory, sizeof memory);
    if (is("skips"))
        return puts("no rxe0: skipping"), 0;
    if (is("child"))
        return child(), 0;
    tcp = tcp_open(server);
    c = connect_to_peer(tcp, mr, 4, 4);
    if (is("data")) {
        server ? write_blindly(is("data_told")) : await_data();
    } else if (server) {
        post_send(&c, IBV_WR_RDMA_WRITE, 0, NULL, 0, 0);
        wait_for_completion(&c);
    } else {
        outlive();
    }
}
