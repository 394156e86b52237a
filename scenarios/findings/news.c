/*
 * One mistake, written in many ways, none of which checks its data: a client WRITEs, and news of
 * that reaches the server before the bytes do. Both get the same words, the client after the
 * server's name. The first of each list is the default:
 *
 *   news     tcp unawaited qp flag nap flag-and-cq inside thread spinning-thread
 *   use      loop words memcpy sum-in-place write send writev pwrite clear pread
 *   place    heap static stack
 *   size=N   reused (one buffer for all rounds)   late (one bad round in a long run)   fixed
 */
#define UNCHECKED 1
#include "../bugs/common.h"
#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/uio.h>

enum { SLOTS = 3, SMALL = 256, LONG_RUN = 600, LATE_ROUND = 450 };

static char **words;
static struct connection data_path, control;
static int tcp, sink;
static size_t size = 64;
static sem_t announced;
static atomic_int announcements;

struct slot {
    char *data;
    volatile uint64_t *flag;
    size_t offset;
};

static bool has(const char *word)
{
    for (char **given = words; *given; given++)
        if (strcmp(*given, word) == 0)
            return true;
    return false;
}

static enum { TCP, UNAWAITED, QP, FLAG, NAP, FLAG_AND_CQ, INSIDE, THREAD, SPINNING_THREAD } news;
static const char *const NEWS[] = {
    "tcp", "unawaited", "qp", "flag", "nap", "flag-and-cq", "inside", "thread", "spinning-thread", NULL,
};
static enum { LOOP, WORDS, MEMCPY, SUM_IN_PLACE, WRITE, SEND, WRITEV, PWRITE, CLEAR, PREAD } use;
static const char *const USES[] = {
    "loop", "words", "memcpy", "sum-in-place", "write", "send", "writev", "pwrite", "clear", "pread", NULL,
};

static int choose(const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (has(names[i]))
            return i;
    return 0;
}

static void use_data(char *data, char *copy)
{
    volatile uint64_t *word = (uint64_t *)data;
    switch (use) {
    case LOOP: consume(data, size, 0); break;
    case WORDS: for (size_t i = 0; i < size / 8; i++) (void)word[i]; break;
    case MEMCPY: memcpy(copy, data, size); __asm__ volatile("" ::: "memory"); break;
    case SUM_IN_PLACE: __atomic_fetch_add(word, 1, __ATOMIC_RELAXED); break;
    case WRITE: CHECK(write(sink, data, size) > 0); break;
    case SEND: tcp_send(tcp, data, size); break;
    case WRITEV: CHECK(writev(sink, (struct iovec[]){ { "#", 1 }, { data, size } }, 2) > 0); break;
    case PWRITE: CHECK(pwrite(sink, data, size, 0) > 0); break;
    case CLEAR: memset(data, 0, size); break;
    case PREAD: CHECK(pread(sink, data, size, 0) > 0); break;
    }
}

static void *pass_news_on(void *rounds)
{
    for (intptr_t i = 0; i < (intptr_t)rounds; i++) {
        tcp_wait(tcp);
        announcements++;
        sem_post(&announced);
    }
    return NULL;
}

static void await_news(struct slot slot, int round)
{
    struct ibv_wc wc;
    switch (news) {
    case TCP: case UNAWAITED: tcp_wait(tcp); break;
    case QP: wait_for_completion(&control); break;
    case FLAG: case INSIDE: while (*slot.flag != (uint64_t)round) continue; break;
    case NAP: while (*slot.flag != (uint64_t)round) usleep(20); break;
    case FLAG_AND_CQ: while (*slot.flag != (uint64_t)round) ibv_poll_cq(control.cq, 1, &wc); break;
    case THREAD: sem_wait(&announced); break;
    case SPINNING_THREAD: while (announcements < round) continue; break;
    }
}

static void write_and_announce(struct slot slot, int round, bool is_careful)
{
    memset(slot.data, round, size);
    *slot.flag = round;
    bool is_one_write = news == INSIDE && !is_careful, waits = news != UNAWAITED || is_careful;
    post_send(&data_path, IBV_WR_RDMA_WRITE, 0, slot.data, size + 8 * is_one_write, slot.offset);
    if (waits)
        wait_for_completion(&data_path);
    if (is_careful)
        transfer(&data_path, IBV_WR_RDMA_READ, slot.data, 1, slot.offset);
    if (news == QP)
        transfer(&control, IBV_WR_SEND, NULL, 0, 0);
    else if (news < FLAG || news > INSIDE)
        tcp_notify(tcp);
    else if (!is_one_write)
        transfer(&control, IBV_WR_RDMA_WRITE, (void *)slot.flag, 8, slot.offset + size);
    if (!waits)
        wait_for_completion(&data_path);
}

int main(int argc, char **argv)
{
    static _Alignas(8) char in_data[SLOTS * (SMALL + 8)];
    _Alignas(8) char on_stack[sizeof in_data] = { 0 };
    bool is_client = argc > 1 && strcmp(argv[1], "host1") == 0;
    for (words = argv; *argv; argv++)
        sscanf(*argv, "size=%zu", &size);
    news = choose(NEWS);
    use = choose(USES);
    bool is_fixed = has("fixed"), is_late = has("late");
    intptr_t rounds = is_late ? LONG_RUN : SLOTS, slots = has("reused") ? 1 : is_late ? LONG_RUN : SLOTS;
    size_t length = slots * (size + 8);
    char *memory = has("stack") ? on_stack : has("static") ? in_data : calloc(1, length), *copy = malloc(size);
    CHECK(length <= sizeof in_data || !(has("stack") || has("static")));
    CHECK((sink = open("/dev/zero", O_RDWR)) >= 0);
    sem_init(&announced, 0, 0);

    tcp = tcp_open(is_client ? words[1] : NULL);
    struct ibv_mr *mr = register_memory(open_nic(0), memory, length);
    data_path = connect_to_peer(tcp, mr, 1, 1);
    control = connect_to_peer(tcp, mr, 1, 1);
    pthread_t thread;
    bool has_thread = !is_client && news >= THREAD;
    if (has_thread)
        pthread_create(&thread, NULL, pass_news_on, (void *)rounds);

    for (int round = 1; round <= rounds; round++) {
        size_t offset = round % slots * (size + 8);
        struct slot slot = { memory + offset, (uint64_t *)(memory + offset + size), offset };
        if (is_client) {
            tcp_wait(tcp);
            write_and_announce(slot, round, is_fixed || (is_late && round != LATE_ROUND));
            if (use == SEND)
                tcp_receive(tcp, copy, size);
        } else {
            if (news == QP)
                post_recv(&control, 0, NULL, 0);
            tcp_notify(tcp);
            await_news(slot, round);
            use_data(slot.data, copy);
        }
    }

    if (has_thread)
        pthread_join(thread, NULL);
    tcp_barrier(tcp);
    close_connection(&data_path);
    return 0;
}
