/* libringmesh-audit.so, which the launcher names in LD_AUDIT: see rtld-audit(7).
 *
 * It is loaded into every process of a job, whatever its version of the C library, so it uses none. */
#ifndef AUDIT_H
#define AUDIT_H

#define _GNU_SOURCE
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define PATH_ROOM 4096

/* ---- system.c: strings, system calls and the environment ---- */

/* The process's initial environment. */
extern char **environment;

/* What follows `start` in `text`, or NULL if `text` starts otherwise. */
const char *after(const char *text, const char *start);
bool equal(const char *left, const char *right);
/* The last place of `part` in `text`, or NULL. */
const char *find_last(const char *text, const char *part);
const char *file_name(const char *path);
unsigned long leading_number(const char *text);
/* Copies what fits before `end` with a terminator, and returns the place of that terminator. */
char *append(char *to, const char *end, const char *text);
/* Empty if the variable is not set. */
const char *variable(const char *name);
long system_call(long number, long a, long b, long c, long d, long e);
/* NULL if it fails. A `file` of -1 gives zeroed memory. */
void *map(size_t size, long file);

/* ---- elf.c: what a library or a program says about itself ---- */

/* Copies the soname of the library at `path`; false if there is no such library. */
bool read_soname(const char *path, char *soname, size_t room);
/* Empty if it has none. */
const char *soname_of(const struct link_map *object);
/* The first library that `object` needs and that `matches`, or NULL. */
const char *find_needed(const struct link_map *object, bool matches(const char *name));
/* Whether `object` refers to a symbol that it does not define and that `matches`. */
bool imports(const struct link_map *object, bool matches(const ElfW(Sym) *symbol, const char *name));
/* The GOT entry through which `object` calls `function`; NULL unless there is exactly one. */
uintptr_t *jump_slot(const struct link_map *object, const char *function);
bool has_flag(const struct link_map *object, unsigned long flag);
/* The bytes of a shared library's thread-local variables, with their alignment. */
size_t thread_local_size(const struct link_map *library);

/* ---- names.c: MPI libraries by their names ---- */

/* The file in our install that stands in for a library, or NULL. */
const char *substitute_for(const char *name);
/* The MPI that a library belongs to, if we lack its ABI; or else NULL. */
const char *unsupported_mpi(const char *name);
/* Whether a function starts MPI, in C or in Fortran. */
bool is_init(const char *function);

/* ---- lazy_binding.c ---- */

/* Makes later calls of `function` from `caller` go straight to `address`. */
void bind_directly(const struct link_map *caller, const char *function, uintptr_t address);

/* ---- static_tls.c ---- */

/* For each object that is loaded before the program starts. May execute the program anew. */
void reserve_static_tls(const struct link_map *object);

#endif
