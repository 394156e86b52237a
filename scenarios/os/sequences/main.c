/* sequences record|check sockets|signals|files FIRST COUNT
 *
 * `record` runs on the real kernel, and leaves the transcripts in the working directory. `check`
 * runs under rdmasim, and prints each sequence that differs. */
#include "sequences.h"
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>

static uint64_t state;
/* Shared with the child that runs a sequence, since a signal may end it. */
static struct { size_t length; char text[1 << 16]; } *transcript;

int below(int limit)
{
	state = state * 6364136223846793005u + 1442695040888963407u;
	return (state >> 33) % limit;
}

static void add(const char *format, va_list arguments)
{
	size_t room = sizeof transcript->text - transcript->length;
	size_t length = vsnprintf(transcript->text + transcript->length, room, format, arguments);
	CHECK(length < room);
	transcript->length += length;
}

void note(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	add(format, arguments);
	va_end(arguments);
}

long called(long result, const char *format, ...)
{
	int error = errno;
	va_list arguments;
	va_start(arguments, format);
	note("\n");
	add(format, arguments);
	va_end(arguments);
	if (result < 0)
		note(" = %s", strerrorname_np(error));
	else
		note(" = %ld", result);
	return result;
}

/* Both runs get a directory of their own, with the same real files in it. */
static void in_directory(const char *run, int seed, void (*work)(void))
{
	char name[32];
	sprintf(name, "%s-%d", run, seed);
	pid_t child = fork();
	if (!child) {
		state = seed * 0x9e3779b97f4a7c15u;
		CHECK((work != prepare_files || mkdir(name, 0755) == 0) && chdir(name) == 0);
		work();
		_exit(0);
	}
	note("\nended with %d\n", exit_status_of(child));
}

static int matches(int seed, const char *expected)
{
	const char *found = transcript->text;
	size_t line = 0;
	if (!strcmp(found, expected))
		return 1;
	for (size_t at = 0; found[at] == expected[at]; at++)
		if (found[at] == '\n')
			line = at + 1;
	printf("sequence %d:%.*s", seed, (int)line, found);
	printf("Linux:   %.*s\n", (int)strcspn(expected + line, "\n"), expected + line);
	printf("rdmasim: %.*s\n", (int)strcspn(found + line, "\n"), found + line);
	return 0;
}

int main(int argc, char **argv)
{
	CHECK(argc == 5);
	int records = !strcmp(argv[1], "record"), first = atoi(argv[3]), differing = 0;
	void (*sequence)(void) = !strcmp(argv[2], "sockets") ? socket_sequence :
				 !strcmp(argv[2], "signals") ? signal_sequence : file_sequence;
	FILE *file = fopen("transcripts", records ? "w" : "r");
	char *expected = NULL;
	size_t room = 0;
#ifndef NATIVE
	open_device();
#endif
	transcript = mmap(NULL, sizeof *transcript, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(file && transcript != MAP_FAILED);
	umask(022);
	for (int seed = first; seed < first + atoi(argv[4]); seed++) {
		if (records) {
			in_directory("record", seed, prepare_files);
			in_directory("check", seed, prepare_files);
		}
		transcript->length = 0;
		in_directory(argv[1], seed, sequence);
		if (records) {
			CHECK(fwrite(transcript->text, transcript->length + 1, 1, file) == 1 && fflush(file) == 0);
		} else {
			CHECK(getdelim(&expected, &room, 0, file) > 0);
			differing += !matches(seed, expected);
		}
	}
	return differing > 0;
}
