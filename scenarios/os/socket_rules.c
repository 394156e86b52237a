/* What sockets do that no random sequence reaches. The same checks pass on the real kernel. */
#include "check.h"
#include <netinet/tcp.h>
#include <sys/un.h>

static struct sockaddr_in at;
static socklen_t at_length = sizeof at;

static int bound(int type)
{
	int fd = socket(AF_INET, type, 0);
	at = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	CHECK(bind(fd, (void *)&at, sizeof at) == 0 && getsockname(fd, (void *)&at, &at_length) == 0);
	return fd;
}

static int connected(int type)
{
	int fd = socket(AF_INET, type, 0);
	CHECK(connect(fd, (void *)&at, sizeof at) == 0);
	return fd;
}

static void tcp_pair(int ends[2])
{
	int listener = bound(SOCK_STREAM);
	CHECK(listen(listener, 1) == 0);
	ends[0] = connected(SOCK_STREAM);
	CHECK((ends[1] = accept(listener, NULL, NULL)) >= 0 && close(listener) == 0);
}

static int watching(int fd, int events)
{
	int set = epoll_create1(0);
	CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){ events, { .u64 = 7 } }) == 0);
	return set;
}

static int next_events(int set, int timeout)
{
	struct epoll_event event;
	int count = epoll_wait(set, &event, 1, timeout);
	CHECK(count == 0 || (count == 1 && event.data.u64 == 7));
	return count ? event.events : 0;
}

static int option(int fd, int level, int name)
{
	int value = -1;
	return getsockopt(fd, level, name, &value, &(socklen_t){ sizeof value }) ? -errno : value;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof value);
}

static void an_edge_comes_only_with_new_bytes(void)
{
	int ends[2];
	char byte;
	tcp_pair(ends);
	int set = watching(ends[1], EPOLLIN | EPOLLET), other = watching(ends[1], EPOLLIN);
	CHECK(write(ends[0], "ab", 2) == 2 && next_events(set, -1) == EPOLLIN);
	CHECK(read(ends[1], &byte, 1) == 1 && next_events(set, 10) == 0 && next_events(other, 0) == EPOLLIN);
	CHECK(write(ends[0], "c", 1) == 1 && next_events(watching(set, EPOLLIN), -1) == EPOLLIN);
	CHECK(next_events(set, 0) == EPOLLIN && close(ends[1]) == 0 && next_events(other, 0) == 0);
}

static void a_full_socket_gets_an_edge_with_room(void)
{
	static char block[1 << 16];
	int ends[2];
	tcp_pair(ends);
	int set = watching(ends[0], EPOLLOUT | EPOLLET);
	CHECK(next_events(set, 0) == EPOLLOUT && next_events(set, 0) == 0);
	while (send(ends[0], block, sizeof block, MSG_DONTWAIT) > 0) {}
	while (!next_events(set, 0))
		recv(ends[1], block, sizeof block, MSG_DONTWAIT);
	CHECK(send(ends[0], block, 1, MSG_DONTWAIT) == 1);
}

static void a_shut_socket_resets_a_peer_that_goes_on_sending(void)
{
	static char block[1 << 16];
	int ends[2];
	tcp_pair(ends);
	CHECK(shutdown(ends[1], SHUT_RDWR) == 0 && next_events(watching(ends[1], 0), 0) == EPOLLHUP);
	while (send(ends[0], block, sizeof block, MSG_NOSIGNAL) > 0) {}
	CHECK(errno == EPIPE || errno == ECONNRESET);
}

static void a_refused_socket_stays_in_its_set(void)
{
	int listener = bound(SOCK_STREAM), fd = socket(AF_INET, SOCK_STREAM, 0), set = watching(fd, EPOLLIN);
	FAILS_WITH(connect(fd, (void *)&at, sizeof at), ECONNREFUSED);
	CHECK(listen(listener, 1) == 0 && connect(fd, (void *)&at, sizeof at) == 0 && next_events(set, 0) == 0);
	CHECK(write(accept(listener, NULL, NULL), "x", 1) == 1 && next_events(set, -1) == EPOLLIN);
	CHECK(fcntl(fd, F_GETFD) == 0);
}

static void a_connection_holds_its_port_even_once_closed(void)
{
	int ends[2];
	char byte;
	tcp_pair(ends);
	FAILS_WITH(bind(socket(AF_INET, SOCK_STREAM, 0), (void *)&at, sizeof at), EADDRINUSE);
	CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0 && close(ends[0]) == 0);
	FAILS_WITH(bind(socket(AF_INET, SOCK_STREAM, 0), (void *)&at, sizeof at), EADDRINUSE);
#ifndef NATIVE
	CHECK(sleep(61) == 0 && bind(socket(AF_INET, SOCK_STREAM, 0), (void *)&at, sizeof at) == 0);
#endif
}

static void listeners_share_a_port(void)
{
	enum { CLIENTS = 40 };
	struct pollfd listeners[2];
	int taken[2] = { 0 };
	at.sin_port = 0;
	for (int i = 0; i < 2; i++) {
		int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
		CHECK(set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) == 0 && bind(fd, (void *)&at, sizeof at) == 0);
		CHECK(listen(fd, CLIENTS) == 0 && getsockname(fd, (void *)&at, &at_length) == 0);
		listeners[i] = (struct pollfd){ fd, POLLIN, 0 };
	}
	for (int i = 0; i < CLIENTS; i++) {
		connected(SOCK_STREAM);
		CHECK(poll(listeners, 2, -1) == 1);
		int which = listeners[1].revents != 0;
		taken[which] += accept(listeners[which].fd, NULL, NULL) >= 0;
	}
	CHECK(taken[0] && taken[1] && taken[0] + taken[1] == CLIENTS);
}

static void a_datagram_that_nobody_takes_is_refused(void)
{
	char byte = 0;
	int deaf = bound(SOCK_DGRAM), fd = connected(SOCK_DGRAM);
	/* Connected to itself, it keeps the port but hears nobody else. */
	CHECK(connect(deaf, (void *)&at, sizeof at) == 0 && send(fd, &byte, 1, 0) == 1);
	FAILS_WITH(recv(fd, &byte, 1, 0), ECONNREFUSED);
}

static void options_have_their_defaults_and_their_limits(void)
{
	struct tcp_info info;
	struct pollfd watch;
	char text[16];
	int ends[2];
	tcp_pair(ends);
	CHECK(option(ends[0], IPPROTO_TCP, TCP_KEEPIDLE) > 0 && option(ends[0], IPPROTO_IP, IP_MTU) == 65535);
	CHECK(option(ends[0], SOL_SOCKET, 9999) == -ENOPROTOOPT && option(ends[0], IPPROTO_IPV6, IPV6_V6ONLY) == -EOPNOTSUPP);
	FAILS_WITH(set_option(ends[0], SOL_SOCKET, 9999, 1), ENOPROTOOPT);
	FAILS_WITH(set_option(ends[0], SOL_SOCKET, SO_TYPE, 1), ENOPROTOOPT);
	FAILS_WITH(set_option(ends[0], IPPROTO_TCP, TCP_KEEPCNT, 0), EINVAL);
	FAILS_WITH(setsockopt(ends[0], SOL_SOCKET, SO_KEEPALIVE, "", 1), EINVAL);
	FAILS_WITH(set_option(bound(SOCK_DGRAM), IPPROTO_TCP, TCP_NODELAY, 1), ENOPROTOOPT);
	CHECK(set_option(ends[0], SOL_SOCKET, SO_KEEPALIVE, 5) == 0 && option(ends[0], SOL_SOCKET, SO_KEEPALIVE) == 1);
	CHECK(set_option(ends[0], SOL_SOCKET, SO_SNDBUF, 50000) == 0 && option(ends[0], SOL_SOCKET, SO_SNDBUF) == 100000);
	CHECK(getsockopt(ends[0], IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) == 0);
	CHECK(info.tcpi_state == TCP_ESTABLISHED && info.tcpi_snd_mss > 0);

	watch = (struct pollfd){ ends[1], POLLIN, 0 };
	CHECK(set_option(ends[1], SOL_SOCKET, SO_RCVLOWAT, 3) == 0 && write(ends[0], "ab", 2) == 2 && poll(&watch, 1, 10) == 0);
	CHECK(write(ends[0], "c", 1) == 1 && poll(&watch, 1, -1) == 1 && read(ends[1], text, sizeof text) == 3);
}

static long exchange(ssize_t (*call)(int, struct msghdr *, int), int fd, int *passed)
{
	union { struct cmsghdr header; char room[CMSG_SPACE(sizeof(int))]; } control = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec bytes = { (char[8]){ "x" }, call == recvmsg ? 8 : 1 };
	struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control };
	memcpy(CMSG_DATA(&control.header), passed, sizeof *passed);
	long count = call(fd, &message, 0);
	memcpy(passed, CMSG_DATA(&control.header), sizeof *passed);
	return count;
}

static pid_t peer_of(int fd)
{
	struct ucred peer;
	CHECK(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 && peer.uid == geteuid());
	return peer.pid;
}

static void a_unix_socket_carries_descriptors_and_names_its_peer(int type)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	socklen_t length = sizeof name;
	int listener = socket(AF_UNIX, type, 0), ends[2], passed = -1;
	char byte;
	CHECK(bind(listener, (void *)&name, sizeof(sa_family_t)) == 0 && listen(listener, 1) == 0);
	CHECK(getsockname(listener, (void *)&name, &length) == 0);
	pid_t child = fork();
	if (!child) {
		int fd = socket(AF_UNIX, type, 0);
		CHECK(connect(fd, (void *)&name, length) == 0 && peer_of(fd) == getppid());
		tcp_pair(ends);
		CHECK(exchange((void *)sendmsg, fd, &ends[1]) == 1 && write(fd, "y", 1) == 1 && write(ends[0], "z", 1) == 1);
		_exit(0);
	}
	int fd = accept(listener, NULL, NULL);
	CHECK(exit_status_of(child) == 0 && peer_of(fd) == child && exchange(recvmsg, fd, &passed) == 1);
	CHECK(read(passed, &byte, 1) == 1 && byte == 'z' && read(passed, &byte, 1) == 0);
	CHECK(read(fd, &byte, 1) == 1 && byte == 'y');
	CHECK(socketpair(AF_UNIX, type, 0, ends) == 0 && peer_of(ends[0]) == getpid());
}

static void *accept_in_vain(void *listener)
{
	FAILS_WITH(accept(*(int *)listener, NULL, NULL), EINVAL);
	return NULL;
}

static void shutting_a_listener_ends_its_accept(void)
{
	pthread_t thread;
	int listener = bound(SOCK_STREAM);
	CHECK(listen(listener, 1) == 0 && pthread_create(&thread, NULL, accept_in_vain, &listener) == 0);
	CHECK(usleep(1000) == 0 && shutdown(listener, SHUT_RDWR) == 0 && pthread_join(thread, NULL) == 0);
}

static void splice_moves_bytes_between_pipes_and_sockets(void)
{
	int ends[2], pipe_ends[2];
	char text[8];
	tcp_pair(ends);
	CHECK(pipe(pipe_ends) == 0 && write(ends[0], "abc", 3) == 3);
	CHECK(splice(ends[1], NULL, pipe_ends[1], NULL, sizeof text, 0) == 3);
	CHECK(splice(pipe_ends[0], NULL, ends[1], NULL, 2, 0) == 2 && read(ends[0], text, sizeof text) == 2);
	CHECK(splice(pipe_ends[0], NULL, open("/dev/null", O_WRONLY), NULL, sizeof text, 0) == 1);
	FAILS_WITH(splice(pipe_ends[0], NULL, ends[1], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
	FAILS_WITH(splice(ends[0], NULL, ends[1], NULL, 1, 0), EINVAL);
}

static void a_full_backlog_keeps_a_client_waiting(void)
{
	int listener = bound(SOCK_STREAM), late = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	CHECK(listen(listener, 1) == 0);
	connected(SOCK_STREAM), connected(SOCK_STREAM);
	CHECK(usleep(20000) == 0);
	FAILS_WITH(connect(late, (void *)&at, sizeof at), EINPROGRESS);
	int set = watching(late, EPOLLOUT);
	int impatient = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(set_option(impatient, SOL_TCP, TCP_USER_TIMEOUT, 100) == 0);
	FAILS_WITH(connect(impatient, (void *)&at, sizeof at), ETIMEDOUT);
	CHECK(next_events(set, 50) == 0 && accept(listener, NULL, NULL) >= 0);
	CHECK(next_events(set, -1) == EPOLLOUT);
}

static void *accept_soon(void *listener)
{
	CHECK(usleep(1000) == 0 && accept(*(int *)listener, NULL, NULL) >= 0);
	return NULL;
}

static void a_full_backlog_blocks_a_unix_client(void)
{
	pthread_t thread;
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	socklen_t length = sizeof name;
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	CHECK(bind(listener, (void *)&name, sizeof name.sun_family) == 0 && listen(listener, 0) == 0);
	CHECK(getsockname(listener, (void *)&name, &length) == 0);
	CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, length) == 0);
	FAILS_WITH(connect(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), (void *)&name, length), EAGAIN);
	CHECK(pthread_create(&thread, NULL, accept_soon, &listener) == 0);
	CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, length) == 0 && pthread_join(thread, NULL) == 0);
}

static void a_cork_gathers_writes_for_a_while(void)
{
	int ends[2];
	char got[8];
	tcp_pair(ends);
	struct pollfd reader = { ends[1], POLLIN, 0 };
	CHECK(setsockopt(ends[0], SOL_TCP, TCP_CORK, &(int){1}, sizeof(int)) == 0);
	CHECK(write(ends[0], "ab", 2) == 2 && poll(&reader, 1, 0) == 0 && write(ends[0], "c", 1) == 1);
	CHECK(read(ends[1], got, sizeof got) == 3);
	CHECK(write(ends[0], "de", 2) == 2 && setsockopt(ends[0], SOL_TCP, TCP_CORK, &(int){0}, sizeof(int)) == 0);
	CHECK(poll(&reader, 1, 100) == 1 && read(ends[1], got, sizeof got) == 2);
	CHECK(send(ends[0], "f", 1, MSG_MORE) == 1 && poll(&reader, 1, 0) == 0 && write(ends[0], "g", 1) == 1);
	CHECK(read(ends[1], got, sizeof got) == 2);
	CHECK(send(ends[0], "h", 1, MSG_MORE) == 1 && close(ends[0]) == 0);
	CHECK(read(ends[1], got, sizeof got) == 1 && read(ends[1], got, sizeof got) == 0);
}

static void a_user_timeout_ends_a_connection_that_nobody_reads(void)
{
	static char bytes[1 << 20];
	int ends[2];
	tcp_pair(ends);
	CHECK(setsockopt(ends[0], SOL_TCP, TCP_USER_TIMEOUT, &(int){300}, sizeof(int)) == 0);
	while (send(ends[0], bytes, sizeof bytes, MSG_NOSIGNAL) > 0)
		;
	CHECK(errno == ETIMEDOUT);
}

static void an_option_must_name_what_exists(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	FAILS_WITH(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "nosuch0", 8), ENODEV);
	FAILS_WITH(setsockopt(fd, SOL_TCP, TCP_CONGESTION, "nosuch", 6), ENOENT);
	CHECK(setsockopt(fd, SOL_TCP, TCP_CONGESTION, "reno", 4) == 0);
}

static void a_listener_is_in_proc(void)
{
	CHECK(listen(bound(SOCK_STREAM), 1) == 0);
	FILE *table = fopen("/proc/net/tcp", "r");
	char wanted[64], line[256];
	sprintf(wanted, " 0100007F:%04X 00000000:0000 0A ", ntohs(at.sin_port));
	do
		CHECK(fgets(line, sizeof line, table));
	while (!strstr(line, wanted));
}

int main(void)
{
#ifndef NATIVE
	open_device();
#endif
	an_edge_comes_only_with_new_bytes();
	a_full_socket_gets_an_edge_with_room();
	a_shut_socket_resets_a_peer_that_goes_on_sending();
	a_refused_socket_stays_in_its_set();
	a_connection_holds_its_port_even_once_closed();
	listeners_share_a_port();
	a_user_timeout_ends_a_connection_that_nobody_reads();
	an_option_must_name_what_exists();
	a_listener_is_in_proc();
	a_cork_gathers_writes_for_a_while();
	a_datagram_that_nobody_takes_is_refused();
	options_have_their_defaults_and_their_limits();
	a_unix_socket_carries_descriptors_and_names_its_peer(SOCK_STREAM);
	a_unix_socket_carries_descriptors_and_names_its_peer(SOCK_SEQPACKET);
	shutting_a_listener_ends_its_accept();
	splice_moves_bytes_between_pipes_and_sockets();
	a_full_backlog_keeps_a_client_waiting();
	a_full_backlog_blocks_a_unix_client();
	return 0;
}
