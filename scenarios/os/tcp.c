/* Run with no argument as the server, and with the server's name as the client. */
#include "check.h"
#include <sys/ioctl.h>

enum { BULK = 5 << 20 };

static char bulk[BULK];
static struct sockaddr_in server;

static short await(int fd, short events)
{
	struct pollfd watch = { fd, events, 0 };
	CHECK(poll(&watch, 1, -1) == 1);
	return watch.revents;
}

static void serve(void)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(7471) }, peer;
	socklen_t length = sizeof peer;
	char text[8];
	int listener = socket(AF_INET6, SOCK_STREAM, 0);
	CHECK(bind(listener, (void *)&any, sizeof any) == 0 && listen(listener, 4) == 0);
	FAILS_WITH(bind(socket(AF_INET6, SOCK_STREAM, 0), (void *)&any, sizeof any), EADDRINUSE);

	int fd = accept(listener, (void *)&peer, &length);
	CHECK(fd >= 0 && IN6_IS_ADDR_V4MAPPED(&peer.sin6_addr));
	CHECK(recv(fd, bulk, BULK, MSG_WAITALL) == BULK && bulk[0] == 1 && bulk[BULK - 1] == 2);
	CHECK(read(fd, text, 1) == 0 && write(fd, "ab", 2) == 2);
	usleep(10000);
	CHECK(write(fd, "c", 1) == 1 && close(fd) == 0);

	/* Closing with unread data resets the connection. */
	fd = accept(listener, NULL, NULL);
	CHECK(recv(fd, text, sizeof text, MSG_PEEK) == 5 && close(fd) == 0);

	CHECK(close(accept(listener, NULL, NULL)) == 0);

	int udp = socket(AF_INET6, SOCK_DGRAM, 0);
	CHECK(bind(udp, (void *)&any, sizeof any) == 0);
	CHECK(recvfrom(udp, text, sizeof text, 0, (void *)&peer, &length) == 4);
	CHECK(sendto(udp, "pong", 4, 0, (void *)&peer, length) == 4);
}

static int connected(int type)
{
	int fd = socket(AF_INET, type, 0);
	CHECK(connect(fd, (void *)&server, sizeof server) == 0);
	return fd;
}

static void transfer_under_edge_triggered_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), events = epoll_create1(0), queued;
	char text[8];
	FAILS_WITH(connect(fd, (void *)&server, sizeof server), EINPROGRESS);
	CHECK(epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) == 0);
	bulk[0] = 1, bulk[BULK - 1] = 2;
	for (ssize_t sent = 0, count; sent < BULK;) {
		CHECK(epoll_wait(events, &event, 1, -1) == 1 && event.events == EPOLLOUT);
		while (sent < BULK && (count = write(fd, bulk + sent, BULK - sent)) > 0)
			sent += count;
	}
	CHECK(shutdown(fd, SHUT_WR) == 0);
	do
		CHECK(epoll_wait(events, &event, 1, -1) == 1);
	while (!(event.events & EPOLLRDHUP));
	CHECK(ioctl(fd, FIONREAD, &queued) == 0 && queued == 3);
	CHECK(read(fd, text, sizeof text) == 3 && memcmp(text, "abc", 3) == 0 && read(fd, text, 1) == 0);
}

static void be_refused(void)
{
	struct sockaddr_in closed = server;
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), error;
	socklen_t length = sizeof error;
	closed.sin_port = htons(9);
	FAILS_WITH(connect(fd, (void *)&closed, sizeof closed), EINPROGRESS);
	CHECK(await(fd, POLLOUT) == (POLLOUT | POLLERR | POLLHUP));
	CHECK(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) == 0 && error == ECONNREFUSED);

	/* Closing a refused socket frees its port. */
	struct sockaddr_in own = { .sin_family = AF_INET, .sin_port = htons(7472) };
	for (int attempt = 0; attempt < 2; attempt++) {
		fd = socket(AF_INET, SOCK_STREAM, 0);
		CHECK(bind(fd, (void *)&own, sizeof own) == 0);
		FAILS_WITH(connect(fd, (void *)&closed, sizeof closed), ECONNREFUSED);
		CHECK(close(fd) == 0);
	}

	/* The same socket may try again. */
	fd = socket(AF_INET, SOCK_STREAM, 0);
	FAILS_WITH(connect(fd, (void *)&closed, sizeof closed), ECONNREFUSED);
	CHECK(connect(fd, (void *)&server, sizeof server) == 0 && await(fd, POLLOUT) == POLLOUT);
	CHECK(write(fd, "hello", 5) == 5);
	FAILS_WITH(read(fd, &error, 1), ECONNRESET);
}

static void be_client(const char *name)
{
	struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM }, *found;
	char text[8];
	CHECK(getaddrinfo("no-such-host.invalid", "1", &hints, &found) != 0);
	CHECK(getaddrinfo(name, "7471", &hints, &found) == 0);
	memcpy(&server, found->ai_addr, sizeof server);
	CHECK(memcmp(gethostbyname(name)->h_addr, &server.sin_addr, 4) == 0);

	transfer_under_edge_triggered_epoll();
	be_refused();

	/* A write after the peer's close succeeds until the reset arrives. */
	int fd = connected(SOCK_STREAM);
	CHECK(read(fd, text, 1) == 0 && write(fd, "x", 1) == 1 && (await(fd, 0) & POLLHUP));
	FAILS_WITH(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);

	struct timeval timeout = { .tv_sec = 2 };
	int64_t start = now_ms();
	fd = connected(SOCK_DGRAM);
	CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
	FAILS_WITH(read(fd, text, sizeof text), EAGAIN);
	CHECK(took_ms(start, 2000) && write(fd, "ping", 4) == 4 && read(fd, text, sizeof text) == 4);
}

int main(int argc, char **argv)
{
	open_device();
	if (argc > 1)
		be_client(argv[1]);
	else
		serve();
	return 0;
}
