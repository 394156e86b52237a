/* Calls on a small tree of files, some of which were there before the run. */
#include "sequences.h"
#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { CALLS = 50, FILES = 3 };

static const char *const paths[] = { "old", "new", "link", "dir", "dir/old", "dir/new", "empty", "new/new", "link/old" };
static int files[FILES] = { -1, -1, -1 };

void prepare_files(void)
{
	CHECK(mkdir("dir", 0755) == 0 && mkdir("empty", 0755) == 0 && symlink(below(2) ? "old" : "dir", "link") == 0);
	CHECK(write(creat("old", 0644), "0123456789", 10) == 10 && write(creat("dir/old", 0600), "abcdef", 6) == 6);
}

static const char *random_path(void)
{
	return paths[below(COUNT(paths))];
}

/* File systems differ in the sizes and link counts of directories. */
static void note_status(long result, const struct stat *status)
{
	if (result == 0)
		note(" mode %o", status->st_mode);
	if (result == 0 && !S_ISDIR(status->st_mode))
		note(", %ld bytes, %ld links", status->st_size, status->st_nlink);
}

static void note_bytes(long count, const char *bytes)
{
	for (long i = 0; i < count; i++)
		note("%s%c", i ? "" : " ", bytes[i] ? bytes[i] : '.');
}

static void list(const char *path)
{
	struct dirent **entries;
	int count = called(scandir(path, &entries, NULL, alphasort), "list %s", path);
	for (int i = 0; i < count; i++)
		note(" %s", entries[i]->d_name);
}

static void use_path(void)
{
	const char *path = random_path(), *other = random_path();
	struct stat status;
	char text[32];
	int number = below(16);
	switch (below(14)) {
	case 0 ... 1:
		return (void)called(rename(path, other), "rename %s to %s", path, other);
	case 2:
		return (void)called(link(path, other), "link %s as %s", path, other);
	case 3:
		return (void)called(symlink(path, other), "symlink %s as %s", path, other);
	case 4:
		return (void)called(unlink(path), "unlink %s", path);
	case 5:
		return (void)called(mkdir(path, 0777), "mkdir %s", path);
	case 6:
		return (void)called(rmdir(path), "rmdir %s", path);
	case 7:
		return (void)called(chmod(path, 0700 | number), "chmod %s to %o", path, 0700 | number);
	case 8:
		return (void)called(truncate(path, number), "truncate %s to %d", path, number);
	case 9:
		return note_bytes(called(readlink(path, text, sizeof text), "readlink %s", path), text);
	case 10:
		return note_status(called(stat(path, &status), "stat %s", path), &status);
	case 11:
		return note_status(called(lstat(path, &status), "lstat %s", path), &status);
	case 12:
		return (void)called(access(path, R_OK | W_OK), "access %s", path);
	default:
		return list(number < 8 ? "." : path);
	}
}

static void open_file(int slot)
{
	const char *path = random_path();
	struct stat status;
	int flags = ONE_OF(O_RDONLY, O_WRONLY, O_RDWR, O_RDWR);
	flags |= ONE_OF(0, 0, O_CREAT, O_CREAT, O_CREAT | O_EXCL, O_APPEND, O_NOFOLLOW, flags == O_RDONLY ? O_DIRECTORY : O_TRUNC);
	files[slot] = open(path, flags, 0666);
	/* File systems differ in their offsets within a directory. */
	if (called(files[slot] < 0 ? -1 : slot, "open %s, %#o", path, flags) >= 0 && !fstat(files[slot], &status) && S_ISDIR(status.st_mode))
		close(files[slot]), files[slot] = -1;
}

static void store_through_a_mapping(int slot, char letter)
{
	struct stat status;
	char *bytes = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, files[slot], 0);
	if (called(bytes == MAP_FAILED ? -1 : 0, "mmap %d", slot) == 0 && !fstat(files[slot], &status) && status.st_size > 0)
		note_bytes(1, bytes), *bytes = letter;
}

static void use_file(int slot)
{
	char bytes[16], letter = 'A' + below(26);
	struct stat status;
	int fd = files[slot], size = 1 + below(8), offset = below(12), whence = below(3);
	memset(bytes, letter, sizeof bytes);
	switch (below(11)) {
	case 0 ... 1:
		return (void)called(write(fd, bytes, size), "write %d of %d", slot, size);
	case 2:
		return (void)called(pwrite(fd, bytes, size, offset), "pwrite %d of %d at %d", slot, size, offset);
	case 3:
		return note_bytes(called(read(fd, bytes, size), "read %d of %d", slot, size), bytes);
	case 4:
		return note_bytes(called(pread(fd, bytes, sizeof bytes, 0), "pread %d", slot), bytes);
	case 5:
		return (void)called(lseek(fd, offset - 4, whence), "lseek %d by %d from %d", slot, offset - 4, whence);
	case 6:
		return (void)called(ftruncate(fd, offset), "ftruncate %d to %d", slot, offset);
	case 7:
		return (void)called(fchmod(fd, 0600 | offset), "fchmod %d to %o", slot, 0600 | offset);
	case 8:
		return note_status(called(fstat(fd, &status), "fstat %d", slot), &status);
	case 9:
		return store_through_a_mapping(slot, letter);
	default:
		called(close(fd), "close %d", slot), files[slot] = -1;
	}
}

void file_sequence(void)
{
	for (int call = 0; call < CALLS; call++) {
		int slot = below(FILES);
		if (below(5) < 2)
			use_path();
		else if (files[slot] < 0)
			open_file(slot);
		else
			use_file(slot);
	}
}
