/* poll, select and epoll on the descriptors of a sequence of socket calls. */
#include "sequences.h"

static int set = -1;
/* The events for which each slot is in the set. */
static int interests[SLOTS];

static int is_unpredictable(int slot)
{
	return interests[slot] & EPOLLET && has_stray_edges(slot);
}

static void control(int slot, int operation)
{
	int events = ONE_OF(EPOLLIN, EPOLLIN | EPOLLRDHUP, EPOLLOUT, EPOLLIN | EPOLLOUT, 0);
	events |= ONE_OF(0, EPOLLET, EPOLLET, EPOLLONESHOT);
	struct epoll_event event = { events, { .u64 = slot } };
	if (called(epoll_ctl(set, operation, slots[slot], &event), "epoll_ctl %d, %d, %#x", operation, slot, events) == 0)
		interests[slot] = operation == EPOLL_CTL_DEL ? 0 : events;
}

static void collect(void)
{
	struct epoll_event events[SLOTS];
	int found[SLOTS] = { 0 }, is_exact = 1;
	for (int slot = 0; slot < SLOTS; slot++)
		is_exact &= !is_unpredictable(slot);
	if (is_exact)
		called(poll(&(struct pollfd){ set, POLLIN, 0 }, 1, 0), "poll of the epoll set");
	note("\nepoll_wait");
	for (int count = epoll_wait(set, events, SLOTS, 0); count-- > 0;)
		found[events[count].data.u64] = events[count].events;
	for (int slot = 0; slot < SLOTS; slot++)
		if (found[slot] && !is_unpredictable(slot))
			note(" %d:%#x", slot, found[slot]);
}

static void select_one(int slot)
{
	fd_set sets[3];
	for (int i = 0; i < 3; i++) {
		FD_ZERO(&sets[i]);
		FD_SET(slots[slot], &sets[i]);
	}
	called(select(slots[slot] + 1, sets, sets + 1, sets + 2, &(struct timeval){ 0, 0 }), "select %d", slot);
	note(" %d", FD_ISSET(slots[slot], sets));
}

void watch_slot(int slot)
{
	if (set < 0)
		set = epoll_create1(0);
	switch (below(10)) {
	case 0 ... 2:
		return control(slot, EPOLL_CTL_ADD);
	case 3:
		return control(slot, ONE_OF(EPOLL_CTL_MOD, EPOLL_CTL_MOD, EPOLL_CTL_DEL));
	case 4:
		return select_one(slot);
	default:
		return collect();
	}
}

/* The slot is about to be closed. While a copy is open, closing would leave it in the set. */
void forget_watches(int slot)
{
	epoll_ctl(set, EPOLL_CTL_DEL, slots[slot], NULL);
	interests[slot] = 0;
}

void note_readiness(void)
{
	struct pollfd watches[SLOTS];
	for (int slot = 0; slot < SLOTS; slot++)
		watches[slot] = (struct pollfd){ slots[slot], POLLIN | POLLOUT | POLLRDHUP | POLLPRI, 0 };
	CHECK(poll(watches, SLOTS, 0) >= 0);
	note(" [");
	for (int slot = 0; slot < SLOTS; slot++)
		note(slot ? " %x" : "%x", watches[slot].revents);
	note("]");
}
