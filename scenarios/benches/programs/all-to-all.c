/*
 * Every host sends every other a number of its own, and checks all that it gets.
 *
 * The hosts form a square, and each has LANES QPs to every other of its row and of its column. A
 * number travels along its sender's row and then along its receiver's column, once on each lane.
 *
 * host1, host2, ...: all-to-all SIDE LANES RANK
 */
#include "connect.h"
#include <string.h>

enum { MOST_SIDE = 32, ROW = 0, COLUMN = 1 };

struct link {
    struct connection c;
    uint32_t out[MOST_SIDE], in[MOST_SIDE];
};

static int side, lanes, rank;
static struct link *links;
static struct ibv_mr *mr;

static int own_place(int line) { return line == ROW ? rank % side : rank / side; }

static int rank_at(int line, int place)
{
    return line == ROW ? rank - rank % side + place : place * side + rank % side;
}

static struct link *link_to(int line, int place, int lane) { return &links[(line * side + place) * lanes + lane]; }

static uint32_t number(int from, int to) { return from << 16 | to; }

static void connect_lanes(int tcp, int peer)
{
    int line = peer / side == rank / side ? ROW : COLUMN;
    for (int lane = 0; lane < lanes; lane++) {
        struct link *link = link_to(line, line == ROW ? peer % side : peer / side, lane);
        link->c = connect_to_peer(tcp, mr, 1, 1);
        post_recv(&link->c, 0, link->in, sizeof link->in);
    }
    /* It stays open, as a job's bootstrap connections do. */
    tcp_barrier(tcp);
}

/* Each host calls those that started before it. */
static void connect_all(void)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0), callers = 0;
    struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(7471) };
    CHECK(bind(listener, (struct sockaddr *)&any, sizeof any) == 0 && listen(listener, 2 * side) == 0);
    for (int line = ROW; line <= COLUMN; line++) {
        callers += side - 1 - own_place(line);
        for (int place = 0; place < own_place(line); place++) {
            char name[16];
            snprintf(name, sizeof name, "host%d", rank_at(line, place) + 1);
            int tcp = tcp_open(name);
            tcp_send(tcp, &rank, sizeof rank);
            connect_lanes(tcp, rank_at(line, place));
        }
    }
    while (callers--) {
        int peer, tcp = accept(listener, NULL, NULL);
        tcp_receive(tcp, &peer, sizeof peer);
        connect_lanes(tcp, peer);
    }
}

static void exchange(int line, int lane)
{
    for (int place = 0; place < side; place++) {
        struct link *link = link_to(line, place, lane);
        if (place == own_place(line))
            memcpy(link->in, link->out, sizeof link->in);
        else
            post_send(&link->c, IBV_WR_SEND, 0, link->out, sizeof link->out, 0);
    }
    for (int place = 0; place < side; place++)
        for (int completions = 0; completions < 2 && place != own_place(line); completions++)
            wait_for_completion(&link_to(line, place, lane)->c);
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    side = atoi(argv[1]), lanes = atoi(argv[2]), rank = atoi(argv[3]);
    CHECK(side <= MOST_SIDE && (links = calloc(2 * side * lanes, sizeof *links)));
    mr = register_memory(open_nic(0), links, 2 * side * lanes * sizeof *links);
    connect_all();

    for (int lane = 0; lane < lanes; lane++) {
        for (int x = 0; x < side; x++)
            for (int y = 0; y < side; y++)
                link_to(ROW, x, lane)->out[y] = number(rank, y * side + x);
        exchange(ROW, lane);
        for (int x = 0; x < side; x++)
            for (int y = 0; y < side; y++)
                link_to(COLUMN, y, lane)->out[x] = link_to(ROW, x, lane)->in[y];
        exchange(COLUMN, lane);
        for (int from = 0; from < side * side; from++)
            CHECK(link_to(COLUMN, from / side, lane)->in[from % side] == number(from, rank));
    }
    return 0;
}
