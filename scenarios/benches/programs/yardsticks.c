/*
 * What the kernel charges for the least that any supervisor must do, all on one CPU.
 *
 *   yardsticks notify COUNT   seccomp notifications from a child, each answered by its parent
 *   yardsticks fork COUNT     forks, each with its exit and wait
 *   yardsticks copy COUNT     mebibytes read from one child and written to another
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

enum { SPARE_CALL = 1000 };

static char mebibyte[1 << 20];

/* Returns 0 in a child that cannot outlive its parent. */
static pid_t start_child(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static void notify(long count)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SPARE_CALL, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog filter = { .len = 4, .filter = rules };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    CHECK(listener >= 0);
    if (start_child() == 0) {
        while (count--)
            syscall(SPARE_CALL);
        _exit(0);
    }
    while (count--) {
        struct seccomp_notif call = { 0 };
        CHECK(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0);
        CHECK(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){ .id = call.id }) == 0);
    }
    wait(NULL);
}

static void forks(long count)
{
    while (count--) {
        if (fork() == 0)
            _exit(0);
        CHECK(wait(NULL) > 0);
    }
}

static void copy(long count)
{
    struct iovec all = { mebibyte, sizeof mebibyte };
    pid_t children[2];
    for (int i = 0; i < 2; i++) {
        if ((children[i] = start_child()) == 0)
            pause();
        CHECK(process_vm_writev(children[i], &all, 1, &all, 1, 0) == sizeof mebibyte);
    }
    while (count--) {
        CHECK(process_vm_readv(children[0], &all, 1, &all, 1, 0) == sizeof mebibyte);
        CHECK(process_vm_writev(children[1], &all, 1, &all, 1, 0) == sizeof mebibyte);
    }
}

int main(int argc, char **argv)
{
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    CHECK(sched_setaffinity(0, sizeof one_cpu, &one_cpu) == 0);
    if (argc == 3 && strcmp(argv[1], "notify") == 0)
        notify(atol(argv[2]));
    else if (argc == 3 && strcmp(argv[1], "fork") == 0)
        forks(atol(argv[2]));
    else if (argc == 3 && strcmp(argv[1], "copy") == 0)
        copy(atol(argv[2]));
    else
        errx(2, "usage: yardsticks notify|fork|copy COUNT");
    return 0;
}
