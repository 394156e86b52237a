/* Sockets of one kind in each sequence, with some pipes and event counters among them. */
#include "sequences.h"
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/un.h>

/* Nothing ever binds to the last address. */
enum { CALLS = 60, ADDRESSES = 3, NOWHERE = ADDRESSES - 1, UNNAMED = -1 };

int slots[SLOTS];
static int family, type;
static union { struct sockaddr any; struct sockaddr_in ip; struct sockaddr_un path; } addresses[ADDRESSES];
static socklen_t address_length;
/* Slots that `dup` has filled share one of these. */
static struct description { int is_socket, address, has_port, has_shut, has_listened, has_connected, has_failed; } descriptions[4 * CALLS], *of[SLOTS];
static int opened;

static int is_tcp(void) { return family == AF_INET && type == SOCK_STREAM; }
static int is_udp(void) { return family == AF_INET && type == SOCK_DGRAM; }

/* The acknowledgement of a FIN may be delayed, and wakes the socket. So does a datagram that some
 * kernels make before they refuse it. */
int has_stray_edges(int slot) { return is_tcp() ? of[slot]->has_shut : type != SOCK_STREAM && of[slot]->has_failed; }

/* An IP address is this process's own, and a socket on a neighbouring one keeps its port from any
 * other program. So no packet can reach a socket that is not of this sequence. */
static void choose_addresses(void)
{
	uint32_t own = 127 << 24 | (getpid() % (1 << 22) + 1) << 1;
	int is_abstract = below(2);
	for (int i = 0; i < ADDRESSES; i++) {
		if (family == AF_UNIX) {
			addresses[i].path.sun_family = AF_UNIX;
			sprintf(addresses[i].path.sun_path + is_abstract, "sequence-%d-%d", getpid(), i);
			address_length = sizeof addresses[i].path;
			continue;
		}
		int keeper = socket(AF_INET, type, 0);
		address_length = sizeof addresses[i].ip;
		addresses[i].ip = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr = { htonl(own + 1) } };
		CHECK(bind(keeper, &addresses[i].any, address_length) == 0);
		CHECK(getsockname(keeper, &addresses[i].any, &address_length) == 0);
		addresses[i].ip.sin_addr.s_addr = htonl(own);
	}
}

static int which_address(const void *address, socklen_t length)
{
	for (int i = 0; i < ADDRESSES; i++)
		if (length > sizeof(sa_family_t) && !memcmp(address, &addresses[i], length))
			return i;
	return UNNAMED;
}

static int set_option(int slot, int level, int name, int value)
{
	return setsockopt(slots[slot], level, name, &value, sizeof value);
}

static void fill(int slot, int fd, int is_socket)
{
	if (fd < 0)
		return;
	slots[slot] = fd, of[slot] = &descriptions[opened++];
	*of[slot] = (struct description){ .is_socket = is_socket, .address = UNNAMED };
	/* Or else a second write would wait for the first one's acknowledgement. */
	if (is_socket && is_tcp())
		CHECK(set_option(slot, IPPROTO_TCP, TCP_NODELAY, 1) == 0);
}

static int free_slot(void)
{
	for (int slot = 0; slot < SLOTS; slot++)
		if (slots[slot] < 0)
			return slot;
	return -1;
}

static void open_socket(int slot)
{
	note("\nsocket %d", slot);
	fill(slot, socket(family, type | SOCK_NONBLOCK, 0), 1);
}

static void bind_to(int slot, int address)
{
	if (called(bind(slots[slot], &addresses[address].any, address_length), "bind %d to %d", slot, address) == 0)
		of[slot]->address = address, of[slot]->has_port = 1;
}

/* Left to itself, a UDP socket would take a port on every interface. */
static void keep_to_loopback(int slot)
{
	struct sockaddr_in own = addresses[0].ip;
	own.sin_port = 0;
	if (is_udp() && !of[slot]->has_port++)
		CHECK(bind(slots[slot], (void *)&own, sizeof own) == 0);
}

static void connect_to(int slot, int address)
{
	static int from_named_ports;
	/* The same pair of ports twice, or a port with itself, is a matter of timers. */
	if (is_tcp() && of[slot]->address != UNNAMED && (of[slot]->address == address || from_named_ports++))
		address = NOWHERE;
	/* Kernels differ in whether a listener that was shut may connect. */
	if (is_tcp() && of[slot]->has_listened && of[slot]->has_shut)
		return;
	keep_to_loopback(slot);
	of[slot]->has_connected = 1;
	called(connect(slots[slot], &addresses[address].any, address_length), "connect %d to %d", slot, address);
}

static void accept_from(int listener)
{
	struct sockaddr_storage peer;
	socklen_t length = sizeof peer;
	int slot = free_slot();
	if (slot < 0)
		return;
	int fd = accept4(slots[listener], (void *)&peer, &length, SOCK_NONBLOCK);
	if (called(fd < 0 ? fd : slot, "accept %d", listener) < 0)
		return;
	note(" from %d", which_address(&peer, length));
	fill(slot, fd, 1);
	of[slot]->address = of[listener]->address, of[slot]->has_connected = 1;
}

static void listen_on(int slot)
{
	/* Kernels differ in whether a socket that has tried to connect may listen. */
	if (!is_tcp() || (of[slot]->address != UNNAMED && !of[slot]->has_connected))
		of[slot]->has_listened |= called(listen(slots[slot], CALLS), "listen %d", slot) == 0;
}

static void open_slot(int slot)
{
	int ends[2], other = below(SLOTS);
	switch (below(12)) {
	case 0:
		note("\neventfd %d", slot);
		return fill(slot, eventfd(0, EFD_NONBLOCK), 0);
	case 1:
		note("\npipe %d", slot);
		CHECK(pipe2(ends, O_NONBLOCK) == 0);
		fill(slot, ends[0], 0);
		return free_slot() < 0 ? (void)close(ends[1]) : fill(free_slot(), ends[1], 0);
	case 2:
		if (slots[other] >= 0)
			slots[slot] = dup(slots[other]), of[slot] = of[other], note("\ndup %d as %d", other, slot);
		return;
	case 3 ... 6:
		return open_socket(slot);
	default:
		open_socket(slot);
		connect_to(slot, 0);
		if (slots[0] >= 0 && of[0]->is_socket && below(4))
			accept_from(0);
	}
}

static void transfer(int slot)
{
	static char next = 'a';
	char bytes[16];
	struct sockaddr_storage source;
	socklen_t length = sizeof source;
	int fd = slots[slot], size = ONE_OF(1, 3, 8, 8, 12), address = below(ADDRESSES);
	int flags = ONE_OF(0, 0, MSG_PEEK, MSG_WAITALL, MSG_TRUNC);
	long got;
	memset(bytes, 0, sizeof bytes);
	/* Kernels differ in which of two errors they give a Unix datagram socket that was shut. */
	if (below(2) && !(family == AF_UNIX && type == SOCK_DGRAM && of[slot]->has_shut)) {
		memset(bytes, next = next == 'z' ? 'a' : next + 1, size < 8 ? size : 7);
		if (of[slot]->is_socket)
			keep_to_loopback(slot);
		if (type == SOCK_DGRAM && below(2))
			got = called(sendto(fd, bytes, size, 0, &addresses[address].any, address_length), "sendto %d at %d", slot, address);
		else
			got = called(write(fd, bytes, size), "write %d", slot);
		of[slot]->has_failed |= got < 0;
		return;
	}
	if (below(2))
		got = called(read(fd, bytes, size), "read %d of %d", slot, size);
	else if ((got = called(recvfrom(fd, bytes, size, flags, (void *)&source, &length), "recvfrom %d of %d, %#x", slot, size, flags)) > 0)
		note(" from %d", which_address(&source, length));
	for (int i = 0; i < got && i < size; i++)
		note("%s%02hhx", i ? "" : " ", bytes[i]);
}

static void ask(int slot)
{
	struct sockaddr_storage address;
	int fd = slots[slot], value = 0, name = ONE_OF(SO_ERROR, SO_ERROR, SO_ACCEPTCONN, SO_TYPE, SO_PROTOCOL, SO_REUSEADDR);
	socklen_t length = sizeof address, size = sizeof value;
	switch (below(5)) {
	case 0:
		if (called(getpeername(fd, (void *)&address, &length), "getpeername %d", slot) == 0)
			note(" %d", which_address(&address, length));
		return;
	case 1:
		if (called(getsockname(fd, (void *)&address, &length), "getsockname %d", slot) == 0)
			note(" %d", which_address(&address, length));
		return;
	case 2:
		called(ioctl(fd, FIONREAD, &value), "FIONREAD %d", slot);
		return note(" %d", value);
	default:
		called(getsockopt(fd, SOL_SOCKET, name, &value, &size), "getsockopt %d, %d", slot, name);
		return note(" %d", value);
	}
}

static void change(int slot)
{
	int fd = slots[slot], how = below(3);
	switch (below(10)) {
	case 0 ... 1:
		return bind_to(slot, below(NOWHERE));
	case 2:
		return listen_on(slot);
	case 3 ... 4:
		return connect_to(slot, below(ADDRESSES));
	case 5:
		return accept_from(slot);
	case 6 ... 7:
		of[slot]->has_shut = 1;
		return (void)called(shutdown(fd, how), "shutdown %d, %d", slot, how);
	case 8:
		return (void)called(set_option(slot, SOL_SOCKET, SO_REUSEADDR, 1), "SO_REUSEADDR %d", slot);
	default:
		called(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger)), "SO_LINGER %d", slot);
	}
}

void socket_sequence(void)
{
	family = ONE_OF(AF_INET, AF_INET, AF_UNIX);
	type = ONE_OF(SOCK_STREAM, SOCK_STREAM, SOCK_DGRAM, family == AF_UNIX ? SOCK_SEQPACKET : SOCK_STREAM);
	note(" family %d, type %d", family, type);
	signal(SIGPIPE, SIG_IGN);
	memset(slots, -1, sizeof slots);
	choose_addresses();
	open_socket(0);
	if (below(2))
		called(set_option(0, SOL_SOCKET, SO_REUSEADDR, 1), "SO_REUSEADDR 0");
	bind_to(0, 0);
	listen_on(0);
	for (int call = 0; call < CALLS; call++) {
		int slot = below(SLOTS), kind = below(16);
		if (slots[slot] < 0)
			open_slot(slot);
		else if (kind < 6)
			transfer(slot);
		else if (kind < 10)
			watch_slot(slot);
		else if (kind < 12)
			ask(slot);
		else if (kind < 15 && of[slot]->is_socket)
			change(slot);
		else
			forget_watches(slot), called(close(slots[slot]), "close %d", slot), slots[slot] = -1;
		note_readiness();
	}
}
