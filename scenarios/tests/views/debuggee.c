/* Programs that fail in one way each, to be looked at with gdb. */
#include "../verbs/loopback.h"
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static int answer;
static volatile int turn;
static long total;

static struct connection connected(void)
{
    struct ibv_qp_cap cap = depth(8);
    return loopback(&cap, NULL);
}

/* Copies `value` to the middle of `memory` by way of the NIC. */
static void echo(struct connection *c, int value)
{
    memory[0] = value;
    post_recv(c, value, memory + 8192, 1);
    post_send(c, IBV_WR_SEND, value, memory, 1, 0);
    wait_for_completion(c);
    wait_for_completion(c);
    answer += memory[8192];
}

static void exits(void)
{
    struct connection c = connected();
    for (int round = 1; round <= 6; round++)
        echo(&c, 2 * round);
    int expected = 41;
    CHECK(answer == expected);
}

static void *crash(void *pointer)
{
    int doubled = 2 * answer;
    *(int *)pointer = doubled;
    return NULL;
}

static void crashes(void)
{
    pthread_t thread;
    answer = 42;
    pthread_create(&thread, NULL, crash, NULL);
    pthread_join(thread, NULL);
}

static void aborts(void)
{
    int code = 7;
    if (code)
        abort();
}

static void stalls(void)
{
    struct connection c = connected();
    answer = 42;
    wait_for_completion(&c);
}

static void reuses_buffer(void)
{
    struct connection c = connected();
    post_recv(&c, 1, memory + 8192, 4096);
    post_send(&c, IBV_WR_SEND, 1, memory, 4096, 0);
    int too_soon = 9;
    memory[5] = too_soon;
    wait_for_completion(&c);
    wait_for_completion(&c);
}

static void add(int amount) { total += amount; }

static void on_signal(int number) { add(number); }

static void *play(void *side)
{
    for (int round = 0; round < 3; round++) {
        long spins = 0;
        if (side)
            while (turn != 1)
                spins++;
        else
            while (turn != 0)
                continue;
        add(round + 1);
        printf("side %d has made it %ld\n", side != NULL, total);
        turn = !turn;
    }
    return NULL;
}

/* Two threads that spin, one of them counting, and then a signal and a child. */
static void takes_turns(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, play, &total);
    play(NULL);
    pthread_join(thread, NULL);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    if (fork() == 0) {
        add(1);
        exit(total);
    }
    int status;
    wait(&status);
    FAIL("the child counted %d", WEXITSTATUS(status));
}

static void computes(void)
{
    volatile bool goes_on = false;
    for (long left = 1L << 35; left > 0 && goes_on; left--)
        total = total * 3 + 1;
    exit(1);
}

MAIN(CASE(exits), CASE(computes), CASE(crashes), CASE(aborts), CASE(stalls),
     CASE(reuses_buffer), CASE(takes_turns))
