/* One thread sends itself signals, and takes them in every way that there is. */
#include "sequences.h"
#include <sys/signalfd.h>

enum { CALLS = 50, QUEUED = 40 };

static const int numbers[] = { SIGUSR1, SIGFPE, SIGCHLD, SIGURG, QUEUED, QUEUED + 1 };
static char alternate_stack[1 << 16];
static int reader = -1;

static sigset_t random_set(void)
{
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < COUNT(numbers); i++)
		if (below(2))
			sigaddset(&set, numbers[i]);
	return set;
}

static int bits(const sigset_t *set)
{
	int bits = 0;
	for (size_t i = 0; i < COUNT(numbers); i++)
		bits |= sigismember(set, numbers[i]) << i;
	return bits;
}

static int blocked(void)
{
	sigset_t set;
	CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0);
	return bits(&set);
}

static void note_signal(int number, int error, int code, int sender, int value)
{
	note(" (%d, errno %d, code %d, own %d, value %d)", number, error, code, sender == getpid(), value);
}

static void note_info(const siginfo_t *info)
{
	note_signal(info->si_signo, info->si_errno, info->si_code, info->si_pid, info->si_int);
}

static void handle(int number, siginfo_t *info, void *context)
{
	int error = errno;
	note(" handler %d under %#x", number, blocked());
	note(" alternate %d", (uintptr_t)&context - (uintptr_t)alternate_stack < sizeof alternate_stack);
	note_info(info);
	errno = error;
}

static void set_action(int number)
{
	struct sigaction old, action = { .sa_sigaction = handle, .sa_mask = random_set() };
	int kind = below(8);
	action.sa_flags = SA_SIGINFO | ONE_OF(0, 0, SA_NODEFER, SA_ONSTACK, SA_RESTART, SA_NOCLDWAIT, SA_RESETHAND);
	if (kind < 2)
		action.sa_handler = kind ? SIG_IGN : SIG_DFL;
	called(sigaction(number, &action, &old), "sigaction %d, %d, %#x, %#x", number, kind, action.sa_flags, bits(&action.sa_mask));
	note(" was %d, %#x, %#x", old.sa_sigaction == handle ? 2 : old.sa_handler == SIG_IGN, old.sa_flags, bits(&old.sa_mask));
}

static void send_one(int number)
{
	int way = below(3), value = below(100);
	note("\nsend %d by %d", number, way);
	CHECK((way == 0 ? kill(getpid(), number) : way == 1 ? raise(number) : sigqueue(getpid(), number, (union sigval){ value })) == 0);
}

/* The child's signal must not come before the wait, or during it. */
static void end_a_child(void)
{
	sigset_t only, before;
	sigemptyset(&only), sigaddset(&only, SIGCHLD);
	CHECK(sigprocmask(SIG_BLOCK, &only, &before) == 0);
	int status = below(100);
	pid_t child = fork();
	if (!child)
		_exit(status);
	called(waitpid(child, &status, 0) < 0 ? -1 : status, "wait");
	CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0);
}

static void use_reader(void)
{
	struct signalfd_siginfo found[3];
	sigset_t set = random_set();
	int kind = below(8), count = 1 + below(COUNT(found));
	if (reader < 0 || kind == 0) {
		note("\nsignalfd %#x", bits(&set));
		CHECK((reader = signalfd(reader, &set, SFD_NONBLOCK)) >= 0);
	} else if (kind == 1) {
		called(close(reader), "close"), reader = -1;
	} else {
		long length = called(read(reader, found, count * sizeof *found), "read %d", count);
		for (struct signalfd_siginfo *it = found; (it - found) * (long)sizeof *it < length; it++)
			note_signal(it->ssi_signo, it->ssi_errno, it->ssi_code, it->ssi_pid, it->ssi_signo == SIGCHLD && it->ssi_code > 0 ? it->ssi_status : it->ssi_int);
	}
}

void signal_sequence(void)
{
	siginfo_t info;
	CHECK(sigaltstack(&(stack_t){ alternate_stack, 0, sizeof alternate_stack }, NULL) == 0);
	for (size_t i = 0; i < COUNT(numbers); i++)
		CHECK(sigaction(numbers[i], &(struct sigaction){ .sa_sigaction = handle, .sa_flags = SA_SIGINFO }, NULL) == 0);
	for (int call = 0; call < CALLS; call++) {
		int number = numbers[below(COUNT(numbers))], how = ONE_OF(SIG_BLOCK, SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK);
		sigset_t set = random_set();
		switch (below(16)) {
		case 0 ... 1:
			set_action(number);
			break;
		case 2 ... 4:
			note("\nsigprocmask %d, %#x", how, bits(&set));
			CHECK(sigprocmask(how, &set, NULL) == 0);
			break;
		case 5 ... 10:
			send_one(number);
			break;
		case 11:
			if (called(sigtimedwait(&set, &info, &(struct timespec){ 0, 0 }), "sigtimedwait %#x", bits(&set)) > 0)
				note_info(&info);
			break;
		case 12:
			end_a_child();
			break;
		default:
			use_reader();
		}
		CHECK(sigpending(&set) == 0);
		note(" [blocked %#x, pending %#x, readable %d]", blocked(), bits(&set), poll(&(struct pollfd){ reader, POLLIN, 0 }, 1, 0));
	}
}
