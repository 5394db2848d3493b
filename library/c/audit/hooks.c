/* What the dynamic linker calls. It loads this install's MPI libraries in place of any with the same ABI, whatever a
 * program's run path says, and ends a program that would start an MPI of another ABI. */
#include "audit.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HOOK __attribute__((visibility("default")))
#define OWN_NAME "libringmesh-audit.so"
#define CORE "libringmesh.so.0"
/* The status with which a shell says that it cannot execute a program. */
#define CANNOT_EXECUTE 126

/* The path of this library up to `folder_end`, where the name of each substitute is put in turn. */
static char path[PATH_ROOM], *folder_end;
static bool has_started;
/* See lazy_binding.c. */
static bool has_slow_calls;
/* The library whose MPI_Init was replaced by `refuse_init`. */
static char unsupported_library[256];

HOOK unsigned la_version(unsigned version) {
    const char *list = variable("LD_AUDIT"), *name = find_last(list, "/" OWN_NAME), *start = name;
    if (!name) return 0;
    while (start > list && start[-1] != ':') start--;
    if (name - start > PATH_ROOM - 64) return 0;
    for (folder_end = path; start <= name;) *folder_end++ = *start++;
    /* Version 2 came with the repair, also where a distribution added it to an older glibc. */
    has_slow_calls = version < 2;
    return has_slow_calls ? 1 : 2;
}

/* `ours` in this install, or `otherwise` if the install lacks it. The dynamic linker holds its lock during a search. */
static const char *installed(const char *ours, const char *otherwise) {
    append(folder_end, path + sizeof path, ours);
    return system_call(SYS_faccessat, AT_FDCWD, (long)path, R_OK, 0, 0) == 0 ? path : otherwise;
}

/* Called with the name that was asked for, and then with each path at which it is sought. */
static const char *redirect(const char *wanted, bool is_candidate) {
    const char *name = file_name(wanted), *substitute = substitute_for(name), *suffix = find_last(name, ".so");
    if (equal(wanted, CORE)) return installed(CORE, wanted);
    if (substitute) return is_candidate ? wanted : installed(substitute, wanted);

    /* Only the file tells which ABI is behind a name with no version, such as libmpi.so. */
    char soname[256];
    bool has_no_version = after(name, "libmpi") && suffix && equal(suffix, ".so");
    if (!has_no_version || name == wanted || !read_soname(wanted, soname, sizeof soname)) return wanted;
    if ((substitute = substitute_for(soname))) return installed(substitute, wanted);
    /* Who searches for any MPI, as mpi4py does, goes on to a name that we have. */
    return is_candidate && unsupported_mpi(soname) ? NULL : wanted;
}

HOOK char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    return (char *)redirect(name, flag != LA_SER_ORIG);
}

/* That MPI cannot join our launcher, and would run each rank as a job of its own. */
static void refuse(const char *user, const char *library) {
    char message[PATH_ROOM + 512], *next = message;
    const char *parts[] = {"ringmesh: ", *user ? user : "this program", " was built for ", unsupported_mpi(library), " (",
                           library, "), whose ABI ringmesh lacks. Rebuild it with ringmesh's mpicc, or use a build for MPICH.\n"};
    for (size_t index = 0; index < LENGTH(parts); index++) next = append(next, message + sizeof message, parts[index]);
    system_call(SYS_write, STDERR_FILENO, (long)message, next - message, 0, 0);
    system_call(SYS_exit_group, CANNOT_EXECUTE, 0, 0, 0, 0);
}

static bool is_unsupported(const char *library) { return unsupported_mpi(file_name(library)); }

static bool is_init_symbol(const ElfW(Sym) *symbol, const char *name) {
    (void)symbol;
    return is_init(name);
}

/* Merely loading another MPI is allowed: many libraries depend on one that they never start. */
HOOK unsigned la_objopen(struct link_map *object, Lmid_t namespace, uintptr_t *cookie) {
    (void)cookie;
    if (!object->l_ld) return 0;
    if (!has_started && namespace == LM_ID_BASE) reserve_static_tls(object);
    unsigned watched = has_slow_calls ? LA_FLG_BINDTO | LA_FLG_BINDFROM : 0;
    if (is_unsupported(soname_of(object))) return watched | LA_FLG_BINDTO;
    const char *needed = find_needed(object, is_unsupported);
    if (needed && imports(object, is_init_symbol)) refuse(object->l_name, file_name(needed));
    return watched;
}

HOOK void la_activity(uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    has_started |= flag == LA_ACT_CONSISTENT;
}

static void refuse_init(void) { refuse("", unsupported_library); }

/* Called for the objects that `la_objopen` chose. Each cookie still holds the address of its object's link map. */
HOOK uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to, unsigned *flags,
                            const char *name) {
    (void)index;
    const char *library = soname_of((const struct link_map *)*to);
    /* Julia and ctypes find MPI_Init by dlsym. */
    if (is_init(name) && is_unsupported(library)) {
        append(unsupported_library, unsupported_library + sizeof unsupported_library, library);
        return (uintptr_t)refuse_init;
    }
    if (has_slow_calls && !(*flags & LA_SYMB_DLSYM)) bind_directly((const struct link_map *)*from, name, symbol->st_value);
    return symbol->st_value;
}
