/* Seeded random sequences of system calls. Each writes a transcript, which must be the same on the
 * real kernel and under rdmasim. No call blocks, and no result depends on timing. */
#include "../check.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define ONE_OF(...) ((int[]){ __VA_ARGS__ }[below(COUNT(((int[]){ __VA_ARGS__ })))])

/* A random number. Two in one expression would be drawn in an order that the compiler picks. */
int below(int limit);

/* Adds to the transcript. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Starts a line with the call and its result or its error, and gives the result back. */
long called(long result, const char *format, ...) __attribute__((format(printf, 2, 3)));

void socket_sequence(void);
void signal_sequence(void);
void file_sequence(void);
/* Makes the files with which a sequence of file calls begins, in the working directory. */
void prepare_files(void);

/* The descriptors of a sequence of socket calls, or -1. */
enum { SLOTS = 6 };
extern int slots[SLOTS];
/* Whether the real kernel may give the slot's descriptor an edge at any time. */
int has_stray_edges(int slot);
/* One call of poll, select or epoll. */
void watch_slot(int slot);
void forget_watches(int slot);
void note_readiness(void);
