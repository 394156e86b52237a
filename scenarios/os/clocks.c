#include "check.h"
#include <sys/time.h>
#include <sys/timerfd.h>
#include <x86intrin.h>

static volatile sig_atomic_t alarms;

static void count_alarm(int signal)
{
	alarms += signal == SIGALRM;
}

int main(void)
{
	open_device();
	int64_t start = now_ms();
	time_t seconds = time(NULL);
	uint64_t ticks = __rdtsc();
	CHECK(sleep(3600) == 0);
	CHECK(took_ms(start, 3600 * 1000) && time(NULL) == seconds + 3600);
	CHECK((__rdtsc() - ticks) / 1000000000 == 3600);

	/* Time passes for a thread that only watches the clock. */
	for (start = now_ms(); now_ms() < start + 100;)
		continue;
	CHECK(took_ms(start, 100));

	start = now_ms();
	CHECK(poll(NULL, 0, 250) == 0 && took_ms(start, 250));
	struct timeval timeout = { .tv_usec = 1500000 };
	start = now_ms();
	CHECK(select(0, NULL, NULL, NULL, &timeout) == 0 && took_ms(start, 1500));
	CHECK(timeout.tv_sec == 0 && timeout.tv_usec == 0);

	struct sigaction action = { .sa_handler = count_alarm };
	struct timespec left;
	CHECK(sigaction(SIGALRM, &action, NULL) == 0);
	CHECK(alarm(9) == 0 && alarm(2) == 9);
	FAILS_WITH(nanosleep(&(struct timespec){ .tv_sec = 10 }, &left), EINTR);
	CHECK(alarms == 1 && (left.tv_sec == 8 || left.tv_sec == 7));

	struct itimerval often = { { 0, 10000 }, { 0, 10000 } }, never = { 0 };
	start = now_ms();
	CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
	while (alarms < 6)
		FAILS_WITH(pause(), EINTR);
	CHECK(setitimer(ITIMER_REAL, &never, NULL) == 0 && took_ms(start, 50));

	timer_t timer;
	struct itimerspec once = { .it_value.tv_sec = 1 };
	CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
	CHECK(timer_settime(timer, 0, &once, NULL) == 0);
	CHECK(pause() == -1 && alarms == 7 && timer_delete(timer) == 0);

	uint64_t expiries;
	struct itimerspec each_second = { { 1, 0 }, { 1, 0 } };
	struct pollfd watch = { .fd = timerfd_create(CLOCK_MONOTONIC, 0), .events = POLLIN };
	start = now_ms();
	CHECK(timerfd_settime(watch.fd, 0, &each_second, NULL) == 0);
	CHECK(poll(&watch, 1, -1) == 1 && took_ms(start, 1000));
	usleep(2500000);
	CHECK(read(watch.fd, &expiries, 8) == 8 && expiries == 3 && poll(&watch, 1, 0) == 0);
	CHECK(read(watch.fd, &expiries, 8) == 8 && expiries == 1 && took_ms(start, 4000));
	return 0;
}
