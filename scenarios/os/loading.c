/* What newer glibc does while a program loads, and what older vendor libraries import. */
#include "check.h"
#include <dlfcn.h>
#include <sys/syscall.h>

static uint64_t key;

static int loaded(void)
{
	return 1;
}

/* The dynamic linker calls this before any constructor. malloc's key is drawn as early. */
static void *draw_key(void)
{
	long result;
	__asm__ volatile("syscall" : "=a"(result) : "a"(SYS_getrandom), "D"(&key), "S"(sizeof key), "d"(0) : "rcx", "r11", "memory");
	return result == sizeof key ? loaded : NULL;
}

static int has_loaded(void) __attribute__((ifunc("draw_key")));

int main(int argc, char **argv)
{
	open_device();
	CHECK(has_loaded() && __builtin_popcountl(key) > 16);
	printf("%lx\n", key);

	/* Told this, glibc makes the system call, as it does on a kernel whose vDSO lacks the function. */
	long (*from_vdso)(void *, size_t, unsigned, void *, size_t) = dlsym(dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD), "__vdso_getrandom");
	CHECK(!from_vdso || from_vdso(NULL, 0, 0, (char[64]){ 0 }, -1) == -ENOSYS);

	CHECK(dlvsym(RTLD_DEFAULT, "verbs_register_driver_25", "IBVERBS_PRIVATE_25"));
	CHECK(dlvsym(RTLD_DEFAULT, "ibv_cmd_query_device_ex", "IBVERBS_PRIVATE_25"));
	CHECK(dlvsym(RTLD_DEFAULT, "verbs_register_driver_33", "IBVERBS_PRIVATE_33"));
	return argc == 1 && execl(argv[0], argv[0], "again", NULL);
}
