/* The first host spins on a mapped file, and the second stores to it after many turns. */
#include "connect.h"
#include <fcntl.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    (void)argv;
    open_nic(0);
    int file = open("flag", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, sizeof(int)) == 0);
    volatile int *flag = mmap(NULL, sizeof *flag, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(flag != MAP_FAILED);
    if (argc == 1) {
        *flag = 0;
        while (!*flag)
            continue;
        return 0;
    }
    for (int turns = 0; turns < 200; turns++)
        usleep(10);
    *flag = 1;
    return 0;
}
