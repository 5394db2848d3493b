/* Undoes a side effect of auditing.
 *
 * With an auditor, glibc lays out static thread-local storage before it loads the program's libraries, and leaves them
 * only about 1.6 KiB. That is too little for jemalloc or ThreadSanitizer, and the program would not start. The amount is
 * a tunable that is read earlier still, so the program is executed anew with a larger one. None of its code has run. */
#include "audit.h"

#include <fcntl.h>
#include <sys/syscall.h>

#define TUNABLE "glibc.rtld.optional_static_tls="
#define DEFAULT_OPTIONAL 512
/* What the libraries may take beyond the tunable. The rest stays for those that come by dlopen. */
#define ALLOWANCE 512
/* More than Linux allows for the arguments and the environment together. */
#define ARGUMENTS_ROOM (8 << 20)

static char *append_number(char *to, const char *end, size_t number) {
    char digit[] = {(char)('0' + number % 10), 0};
    return append(number >= 10 ? append_number(to, end, number / 10) : to, end, digit);
}

/* Returns only if it fails, and then the dynamic linker reports the lack. */
static void execute_again(size_t optional) {
    char program[PATH_ROOM];
    long length = system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program, PATH_ROOM - 1, 0);
    char *text = map(ARGUMENTS_ROOM, -1), **pointers = map(ARGUMENTS_ROOM, -1);
    if (length < 0 || !text || !pointers) return;
    program[length] = 0;

    /* The dynamic linker has taken its own arguments out of argv, if it was started as a command. */
    long file = system_call(SYS_openat, AT_FDCWD, (long)"/proc/self/cmdline", O_RDONLY | O_CLOEXEC, 0, 0);
    char *used = text, *end = text + ARGUMENTS_ROOM, **next = pointers;
    while ((length = system_call(SYS_read, file, (long)used, end - used, 0, 0)) > 0) used += length;
    system_call(SYS_close, file, 0, 0, 0, 0);
    if (length < 0) return;
    for (char *at = text; at < used; at++)
        if (at == text || !at[-1]) *next++ = at;

    char **variables = ++next;
    for (char **entry = environment; *entry; entry++)
        if (!after(*entry, "GLIBC_TUNABLES=")) *next++ = *entry;
    *next = used;
    const char *tunables = variable("GLIBC_TUNABLES");
    used = append(append(append(used, end, "GLIBC_TUNABLES="), end, tunables), end, *tunables ? ":" TUNABLE : TUNABLE);
    append_number(used, end, optional);
    system_call(SYS_execve, (long)program, (long)pointers, (long)variables, 0, 0);
}

/* std::call_once makes most C++ programs import two small variables. */
static bool is_thread_local(const ElfW(Sym) *symbol, const char *name) {
    return ELF64_ST_TYPE(symbol->st_info) == STT_TLS && !after(name, "_ZSt");
}

void reserve_static_tls(const struct link_map *object) {
    static bool program_imports_tls;
    static size_t needed;
    if (!object->l_prev) {
        /* A library whose variable the program itself uses needs static storage, but has no flag that says so. */
        program_imports_tls = imports(object, is_thread_local);
        return;
    }
    if (!program_imports_tls && !has_flag(object, DF_STATIC_TLS)) return;
    needed += thread_local_size(object);

    const char *setting = find_last(variable("GLIBC_TUNABLES"), TUNABLE);
    size_t optional = setting ? leading_number(after(setting, TUNABLE)) : DEFAULT_OPTIONAL;
    /* A program that valgrind runs would leave it by being executed. */
    if (needed > optional + ALLOWANCE && !find_last(variable("LD_PRELOAD"), "/vgpreload_"))
        execute_again(needed + DEFAULT_OPTIONAL);
}
