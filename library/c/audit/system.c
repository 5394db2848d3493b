/* The little that the other files need of a C library. */
#include "audit.h"

#include <sys/mman.h>
#include <sys/syscall.h>

char **environment;

/* glibc passes these to every constructor. */
__attribute__((constructor)) static void keep_environment(int count, char **arguments, char **variables) {
    (void)count, (void)arguments;
    environment = variables;
}

const char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return NULL;
    return text;
}

bool equal(const char *left, const char *right) {
    const char *rest = after(left, right);
    return rest && !*rest;
}

const char *find_last(const char *text, const char *part) {
    const char *found = NULL;
    for (; *text; text++)
        if (after(text, part)) found = text;
    return found;
}

const char *file_name(const char *path) {
    const char *slash = find_last(path, "/");
    return slash ? slash + 1 : path;
}

unsigned long leading_number(const char *text) {
    unsigned long number = 0;
    for (; *text >= '0' && *text <= '9'; text++) number = 10 * number + (unsigned long)(*text - '0');
    return number;
}

char *append(char *to, const char *end, const char *text) {
    while (*text && to + 1 < end) *to++ = *text++;
    *to = 0;
    return to;
}

const char *variable(const char *name) {
    for (char **entry = environment; entry && *entry; entry++) {
        const char *rest = after(*entry, name);
        if (rest && *rest == '=') return rest + 1;
    }
    return "";
}

/* The sixth argument, which only mmap has, is always 0. */
long system_call(long number, long a, long b, long c, long d, long e) {
#if defined __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
#elif defined __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "the C libraries need x86-64 or aarch64"
#endif
}

void *map(size_t size, long file) {
    long flags = MAP_PRIVATE | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0);
    long address = system_call(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE, flags, file);
    return address < 0 ? NULL : (void *)address;
}
