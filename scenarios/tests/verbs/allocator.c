/* A library that replaces malloc, has no malloc_usable_size, and keeps no header that libc could read. */
#include <stddef.h>
#include <string.h>

static _Alignas(16) size_t heap[1 << 18];
static size_t used;

void *malloc(size_t size)
{
    size_t *block = heap + used + 2;
    block[-2] = size;
    block[-1] = (size_t)1 << 46;
    used += 2 + (size + 15) / 16 * 2;
    return block;
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void *realloc(void *old, size_t size)
{
    size_t kept = old ? ((size_t *)old)[-2] : 0;
    return memcpy(malloc(size), old, kept < size ? kept : size);
}

void free(void *block) { (void)block; }
