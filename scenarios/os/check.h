/* Shared by the programs that test the virtual operating system. Each checks itself. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                                      \
	do {                                                                                  \
		if (!(condition)) {                                                           \
			fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #condition, \
				errno);                                                       \
			exit(1);                                                              \
		}                                                                             \
	} while (0)

#define FAILS_WITH(call, error) CHECK((call) == -1 && errno == (error))

/* A run in which nobody calls libibverbs has no verdict. */
static inline struct ibv_context *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	CHECK(devices && devices[0]);
	return ibv_open_device(devices[0]);
}

static inline int64_t now_ms(void)
{
	struct timespec now;
	CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Faults may add a little to any wait. */
static inline int took_ms(int64_t start, int64_t expected)
{
	int64_t elapsed = now_ms() - start;
	return elapsed >= expected && elapsed <= expected + 5;
}

static inline int exit_status_of(pid_t child)
{
	int status;
	CHECK(waitpid(child, &status, 0) == child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}
