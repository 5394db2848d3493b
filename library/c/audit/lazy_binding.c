/* Undoes a side effect of auditing in glibc before 2.35.
 *
 * With an auditor, it never stores a resolved function in the GOT, so every call between libraries passes through the
 * dynamic linker and takes some 300 ns. Here the first call stores it. */
#include "audit.h"

#include <sys/mman.h>
#include <sys/syscall.h>

void bind_directly(const struct link_map *caller, const char *function, uintptr_t address) {
    uintptr_t *slot = jump_slot(caller, function);
    /* An object that was linked with -z now has a read-only GOT. mprotect refuses too small a guess of the page size. */
    for (uintptr_t page = 4096; slot && page <= 65536; page *= 4) {
        if (system_call(SYS_mprotect, (long)((uintptr_t)slot & -page), 1, PROT_READ | PROT_WRITE, 0, 0) < 0) continue;
        __atomic_store_n(slot, address, __ATOMIC_RELEASE);
        return;
    }
}
