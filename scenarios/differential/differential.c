/* Runs seeded random verbs programs between two devices, and prints one line for each. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "endpoint.h"

static _Noreturn void usage(void)
{
    errx(2, "usage: differential [--verbose] [--rnr] [--expect FILE] DEVICE DEVICE FIRST_SEED COUNT");
}

static uint64_t number(const char *text)
{
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end)
        usage();
    return value;
}

static bool is_recorded(FILE *recording, const char *answer)
{
    char line[256];
    rewind(recording);
    while (fgets(line, sizeof line, recording))
        if (strcmp(line, answer) == 0)
            return true;
    return false;
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"verbose", no_argument, NULL, 'v'},
        {"rnr", no_argument, NULL, 'r'},
        {"expect", required_argument, NULL, 'e'},
        {0},
    };
    struct options options = {0};
    FILE *recording = NULL;
    for (int option; (option = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (option == 'v')
            options.verbose = true;
        else if (option == 'r')
            options.rnr = true;
        else if (option != 'e')
            usage();
        else if (!(recording = fopen(optarg, "r")))
            err(2, "%s", optarg);
    }
    if (argc - optind != SIDES + 2)
        usage();
    uint64_t first = number(argv[optind + SIDES]), count = number(argv[optind + SIDES + 1]);

    static struct endpoint sides[SIDES];
    for (int side = 0; side < SIDES; side++)
        open_endpoint(&sides[side], argv[optind + side]);

    for (uint64_t seed = first; seed - first < count; seed++) {
        static struct plan plan;
        generate(&plan, seed);
        struct answer answer = run(sides, &plan, options);
        char line[128];
        snprintf(line, sizeof line, "%" PRIu64 " %d %016" PRIx64 " %016" PRIx64 "\n", seed, answer.requests,
                 answer.completions, answer.memory);
        fputs(line, stdout);
        fflush(stdout);
        if (recording && !is_recorded(recording, line))
            errx(1, "program %" PRIu64 " differs from the recording", seed);
    }
    return 0;
}
