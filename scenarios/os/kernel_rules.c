/* Corners of futex, epoll and sockets. The same checks pass on the real kernel. */
#include "check.h"
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/time.h>

static int words[2];

static long futex(int *word, int operation, int value, long second, int *other, int third)
{
	return syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, second, other, third);
}

static void *wait_on(void *word)
{
	CHECK(futex(word, FUTEX_WAIT, 0, 0, NULL, 0) == 0);
	return NULL;
}

/* Requeueing waiters onto their own word counts them. */
static void start_waiters(int *word, int count)
{
	pthread_t thread;
	for (int i = 0; i < count; i++)
		CHECK(pthread_create(&thread, NULL, wait_on, word) == 0);
	while (futex(word, FUTEX_REQUEUE, 0, count, word, 0) < count)
		usleep(100);
}

static void futexes(void)
{
	FAILS_WITH(futex(words, FUTEX_WAIT_BITSET, 0, 0, NULL, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_WAKE_BITSET, 1, 0, NULL, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1, 0, NULL, 0), ENOSYS);
	FAILS_WITH(futex(words, FUTEX_REQUEUE, -1, 0, words + 1, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_REQUEUE, 0, -1, words + 1, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_WAIT, 1, (long)&(struct timespec){ 0, -1 }, NULL, 0), EINVAL);
	FAILS_WITH(futex(words, 99, 0, 0, NULL, 0), ENOSYS);

	start_waiters(words, 4);
	CHECK(futex(words, FUTEX_WAKE, 0, 0, NULL, 0) == 1);
	CHECK(futex(words, FUTEX_WAKE, -1, 0, NULL, 0) == 1);
	start_waiters(words + 1, 1);
	CHECK(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1, FUTEX_OP(FUTEX_OP_ADD, -3, FUTEX_OP_CMP_GT, 0)) == 1);
	CHECK(words[1] == -3);
	CHECK(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1, FUTEX_OP(FUTEX_OP_SET | 8u, 4, FUTEX_OP_CMP_LT, -2)) == 2);
	CHECK(words[1] == 16);
}

static void epoll_sets(void)
{
	struct epoll_event event;
	int set = epoll_create1(0), ends[2];
	CHECK(set >= 0 && pipe(ends) == 0);
	FAILS_WITH(epoll_wait(set, &event, 0, -1), EINVAL);
	FAILS_WITH(epoll_wait(ends[0], &event, 1, -1), EINVAL);
}

static void socket_pairs(void)
{
	static char bytes[4 << 20];
	struct timeval timeout = { 0, 20000 };
	int ends[2];
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
	CHECK(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0);
	FAILS_WITH(read(ends[0], bytes, 1), EAGAIN);
	ssize_t written = write(ends[0], bytes, sizeof bytes);
	CHECK(written > 0 && written < (ssize_t)sizeof bytes);
	FAILS_WITH(write(ends[0], bytes, sizeof bytes), EAGAIN);
}

int main(void)
{
#ifndef NATIVE
	open_device();
#endif
	futexes();
	epoll_sets();
	socket_pairs();
	return 0;
}
