/* Runs a plan, and digests what the rules define of its outcome. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "endpoint.h"

enum { PATIENCE_SECONDS = 60, BLOCK = 4096, MAX_BATCH = 16 };

struct polled { int side; struct ibv_wc wc; };

struct runner {
    struct endpoint *sides;
    const struct plan *plan;
    struct options options;
    struct answer answer;
    /* This round's completions, in the order of polling. */
    int count;
    struct polled polled[2 * MAX_REQUESTS + MAX_BATCH];
};

static void absorb(uint64_t *digest, uint64_t word)
{
    *digest = scramble(*digest + word + 1);
}

static int completions_due(const struct plan *plan, const struct round *round)
{
    int due = 0;
    for (const struct request *request = round->requests; request < round->requests + round->count; request++) {
        due += request->flags & IBV_SEND_SIGNALED || plan->pairs[request->pair].ends[request->side].signals_all;
        due += takes_receive(request->opcode);
    }
    return due;
}

static void poll_cq(struct runner *runner, int side, int index, int most, int due)
{
    struct ibv_cq *cq = runner->sides[side].cqs[index];
    struct ibv_wc wcs[MAX_BATCH];
    int count;
    if (runner->plan->extended_cq[side][index])
        IF_EXTENDED(count = poll_extended(cq, most, wcs));
    else
        REQUIRE((count = ibv_poll_cq(cq, most, wcs)) >= 0);
    for (int i = 0; i < count; i++) {
        if (wcs[i].status != IBV_WC_SUCCESS)
            errx(1, "program %" PRIu64 ": request %" PRIu64 " failed on side %c: %s", runner->plan->seed,
                 wcs[i].wr_id, 'a' + side, ibv_wc_status_str(wcs[i].status));
        runner->polled[runner->count++] = (struct polled){side, wcs[i]};
    }
    if (runner->count > due)
        errx(1, "program %" PRIu64 ": more than the %d completions due", runner->plan->seed, due);
}

static void poll_all(struct runner *runner, int most, int due)
{
    for (int side = 0; side < SIDES; side++)
        for (int cq = 0; cq < CQS; cq++)
            poll_cq(runner, side, cq, most, due);
}

static void await_round(struct runner *runner, const struct round *round)
{
    int due = completions_due(runner->plan, round);
    time_t deadline = time(NULL) + PATIENCE_SECONDS;
    runner->count = 0;
    for (unsigned polls = 1; runner->count < due; polls++) {
        poll_all(runner, round->poll_batch, due);
        if (polls % 1024 == 0 && time(NULL) > deadline)
            errx(1, "program %" PRIu64 ": only %d of %d completions came", runner->plan->seed,
                 runner->count, due);
    }
    /* Gives a surplus completion the chance to show. */
    poll_all(runner, 1, due);
}

/* ERR-19. QP numbers and keys differ between devices, so only whether they are right counts. */
static void digest_completion(struct runner *runner, int pair, int side, const struct ibv_wc *wc)
{
    const struct endpoint *self = &runner->sides[side], *peer = &runner->sides[!side];
    bool receive = wc->opcode & IBV_WC_RECV, datagram = receive && self->qps[pair]->qp_type == IBV_QPT_UD;
    bool has_length = receive || wc->opcode == IBV_WC_RDMA_READ || wc->opcode == IBV_WC_COMP_SWAP ||
                      wc->opcode == IBV_WC_FETCH_ADD;
    unsigned flags = wc->wc_flags & ((receive ? IBV_WC_WITH_IMM : 0) | (datagram ? IBV_WC_GRH : 0));
    if (receive && wc->wc_flags & self->invalidation_flag)
        flags |= IBV_WC_WITH_INV;
    const struct { const char *name; uint64_t value; } fields[] = {
        {"id", wc->wr_id},
        {"opcode", wc->opcode},
        {"length", has_length ? wc->byte_len : 0},
        {"flags", flags},
        {"immediate", flags & IBV_WC_WITH_IMM ? wc->imm_data : 0},
        {"right-key", flags & IBV_WC_WITH_INV && wc->invalidated_rkey == self->window_keys[pair]},
        {"right-source", datagram && wc->src_qp == peer->qps[pair]->qp_num},
    };
    absorb(&runner->answer.completions, pair * SIDES + side);
    if (runner->options.verbose)
        printf("  completion on %d%c:", pair, 'a' + side);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        absorb(&runner->answer.completions, fields[i].value);
        if (runner->options.verbose)
            printf(" %s %" PRIu64, fields[i].name, fields[i].value);
    }
    if (runner->options.verbose)
        putchar('\n');
}

/* CQ-1: only the order within a work queue is defined. */
static void digest_work_queue(struct runner *runner, int pair, int side, bool receives)
{
    for (const struct polled *next = runner->polled; next < runner->polled + runner->count; next++)
        if (next->side == side && next->wc.qp_num == runner->sides[side].qps[pair]->qp_num &&
            (bool)(next->wc.opcode & IBV_WC_RECV) == receives)
            digest_completion(runner, pair, side, &next->wc);
}

/* UD-2. Of the IPv4 header, the version, length and protocol are the same on every network. */
static void blank_grh(uint8_t *memory, const struct pieces *receive)
{
    int at = 0;
    for (const struct piece *piece = receive->at; at < GRH_BYTES; piece++)
        for (uint32_t i = 0; i < piece->length && at < GRH_BYTES; i++, at++)
            if (at != 20 && at != 22 && at != 23 && at != 29)
                memory[piece->offset + i] = 0;
}

static void digest_memory(struct runner *runner, int side)
{
    for (int block = 0; block < MEMORY; block += BLOCK) {
        uint64_t digest = 0, word;
        for (int at = block; at < block + BLOCK; at += sizeof word) {
            memcpy(&word, runner->sides[side].memory + at, sizeof word);
            absorb(&digest, word);
        }
        absorb(&runner->answer.memory, digest);
        if (runner->options.verbose)
            printf("  memory %c %d+%d: %016" PRIx64 "\n", 'a' + side, block, BLOCK, digest);
    }
}

static void run_round(struct runner *runner, const struct round *round)
{
    const struct plan *plan = runner->plan;
    struct endpoint *sides = runner->sides;
    post_receives(sides, plan, round, false);
    if (round->late_receives && runner->options.rnr) {
        post_sends(sides, plan, round);
        usleep(1000);
        post_receives(sides, plan, round, true);
    } else {
        post_receives(sides, plan, round, true);
        post_sends(sides, plan, round);
    }
    await_round(runner, round);

    runner->answer.requests += round->count;
    for (const struct request *request = round->requests; request < round->requests + round->count; request++)
        if (plan->pairs[request->pair].type == IBV_QPT_UD)
            blank_grh(sides[!request->side].memory, &request->receive);
    for (int side = 0; side < SIDES; side++) {
        for (int pair = 0; pair < plan->pair_count; pair++) {
            digest_work_queue(runner, pair, side, false);
            digest_work_queue(runner, pair, side, true);
        }
        digest_memory(runner, side);
    }
}

struct answer run(struct endpoint sides[SIDES], const struct plan *plan, struct options options)
{
    struct runner runner = {.sides = sides, .plan = plan, .options = options};
    uint64_t contents = plan->seed;
    if (options.verbose)
        print_setup(plan);
    for (int side = 0; side < SIDES; side++)
        fill(sides[side].memory, MEMORY, next_random(&contents));
    set_up(sides, plan);
    for (int i = 0; i < plan->round_count; i++) {
        const struct round *round = &plan->rounds[i];
        if (options.verbose)
            print_round(round, i);
        for (int side = 0; side < SIDES; side++)
            fill(sides[side].memory + round->cpu_stores[side].offset, round->cpu_stores[side].length,
                 next_random(&contents));
        run_round(&runner, round);
    }
    tear_down(sides, plan);
    return runner.answer;
}
