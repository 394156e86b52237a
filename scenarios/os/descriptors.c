/* signalfd, sendfile, several datagrams in one call, and the names of sockets. */
#include "check.h"
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/un.h>

static void signals_are_read(void)
{
	sigset_t set;
	struct signalfd_siginfo info[2];
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGUSR1);
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
	struct pollfd watched = { signalfd(-1, &set, 0), POLLIN };
	CHECK(poll(&watched, 1, 10) == 0);
	CHECK(kill(getpid(), SIGUSR1) == 0 && kill(getpid(), SIGUSR1) == 0);
	CHECK(poll(&watched, 1, 0) == 1 && read(watched.fd, info, sizeof info) == sizeof *info);
	CHECK(info->ssi_signo == SIGUSR1 && info->ssi_pid == getpid() && poll(&watched, 1, 0) == 0);
	pid_t child = fork();
	if (!child)
		exit(sleep(1) + 3);
	CHECK(read(watched.fd, info, sizeof info) == sizeof *info);
	CHECK(info->ssi_signo == SIGCHLD && info->ssi_pid == child && info->ssi_status == 3);
	CHECK(exit_status_of(child) == 3 && close(watched.fd) == 0);
}

static struct sockaddr_in here = { AF_INET, 7471 };

static void a_file_is_sent(void)
{
	enum { LENGTH = 10 << 20 };
	static char bytes[LENGTH];
	int listener = socket(AF_INET, SOCK_STREAM, 0), file = memfd_create("file", 0);
	CHECK(bind(listener, (void *)&here, sizeof here) == 0 && listen(listener, 1) == 0);
	CHECK(pwrite(file, "end", 3, LENGTH - 3) == 3);
	pid_t child = fork();
	if (!child) {
		int fd = socket(AF_INET, SOCK_STREAM, 0);
		off_t offset = 0;
		CHECK(connect(fd, (void *)&here, sizeof here) == 0);
		CHECK(sendfile(fd, file, &offset, 2 * LENGTH) == LENGTH && offset == LENGTH);
		exit(lseek(file, 0, SEEK_CUR));
	}
	CHECK(recv(accept(listener, NULL, NULL), bytes, LENGTH, MSG_WAITALL) == LENGTH);
	CHECK(memcmp(bytes + LENGTH - 3, "end", 3) == 0 && exit_status_of(child) == 0);
}

static void datagrams_go_together(void)
{
	char bytes[3][8] = { "one", "three" };
	struct iovec pieces[3] = { { bytes[0], 3 }, { bytes[1], 5 }, { bytes[2], 8 } };
	struct mmsghdr messages[3] = {};
	for (int i = 0; i < 3; i++)
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &pieces[i], .msg_iovlen = 1 };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	CHECK(bind(fd, (void *)&here, sizeof here) == 0 && connect(fd, (void *)&here, sizeof here) == 0);
	CHECK(sendmmsg(fd, messages, 2, 0) == 2 && messages[1].msg_len == 5);
	CHECK(recvmmsg(fd, messages + 1, 2, 0, NULL) == 2);
	CHECK(messages[1].msg_len == 3 && messages[2].msg_len == 5 && !strcmp(bytes[2], "three"));
	FAILS_WITH(recvmmsg(fd, messages, 3, MSG_DONTWAIT, NULL), EAGAIN);
	CHECK(send(fd, "x", 1, 0) == 1 && recvmmsg(fd, messages, 3, MSG_WAITFORONE, NULL) == 1);
}

static void unnamed_sockets_get_names(void)
{
	struct sockaddr_un names[2] = { { AF_UNIX }, { AF_UNIX } };
	socklen_t length;
	int fds[2];
	for (int i = 0; i < 2; i++) {
		fds[i] = socket(AF_UNIX, SOCK_DGRAM, 0);
		CHECK(bind(fds[i], (void *)&names[i], sizeof(sa_family_t)) == 0);
		length = 0;
		CHECK(getsockname(fds[i], NULL, &length) == 0 && length == 8);
		CHECK(getsockname(fds[i], (void *)&names[i], &length) == 0);
	}
	CHECK(sendto(fds[0], "x", 1, 0, (void *)&names[1], length) == 1);
	CHECK(recv(fds[1], names, 8, 0) == 1);
}

int main(void)
{
	CHECK(open_device());
	here.sin_addr.s_addr = inet_addr("127.0.0.1");
	signals_are_read();
	a_file_is_sent();
	datagrams_go_together();
	unnamed_sockets_get_names();
}
