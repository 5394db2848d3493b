/* Reads ELF objects: those that the dynamic linker has mapped, and the soname of one that it has not. */
#include "audit.h"

#include <fcntl.h>
#include <sys/syscall.h>

static const ElfW(Phdr) *segments(const ElfW(Ehdr) *header) {
    return (const ElfW(Phdr) *)((const char *)header + header->e_phoff);
}

static bool is_elf(const ElfW(Ehdr) *header) {
    return after((const char *)header->e_ident, ELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64;
}

/* 0 if there is no such entry. */
static size_t value_of(const ElfW(Dyn) *entry, ElfW(Sxword) tag) {
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The dynamic linker makes these addresses absolute only where the dynamic section is writable. */
static const void *table(const struct link_map *object, ElfW(Sxword) tag) {
    size_t address = value_of(object->l_ld, tag);
    return (const void *)(address < object->l_addr ? object->l_addr + address : address);
}

/* Any file may be named like a library, so every offset is checked against its size. */
static const char *soname_in(const char *file, size_t size) {
    const ElfW(Ehdr) *header = (const void *)file;
    if (size < sizeof *header || !is_elf(header) || header->e_phoff > size) return NULL;
    if (header->e_phnum * sizeof(ElfW(Phdr)) > size - header->e_phoff) return NULL;
    const ElfW(Phdr) *first = segments(header), *end = first + header->e_phnum;

    size_t strings = 0, soname = 0;
    for (const ElfW(Phdr) *segment = first; segment < end; segment++) {
        if (segment->p_type != PT_DYNAMIC || segment->p_offset > size) continue;
        const ElfW(Dyn) *entry = (const void *)(file + segment->p_offset);
        for (; (const char *)(entry + 1) <= file + size && entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_val;
            if (entry->d_tag == DT_SONAME) soname = entry->d_un.d_val;
        }
    }
    for (const ElfW(Phdr) *segment = first; soname && segment < end; segment++) {
        size_t within = strings + soname - segment->p_vaddr, offset = segment->p_offset + within;
        if (segment->p_type == PT_LOAD && within < segment->p_filesz && offset < size) return file + offset;
    }
    return NULL;
}

bool read_soname(const char *path, char *soname, size_t room) {
    long descriptor = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0, 0);
    if (descriptor < 0) return false;
    long size = system_call(SYS_lseek, descriptor, 0, SEEK_END, 0, 0);
    const char *file = size > 0 ? map((size_t)size, descriptor) : NULL;
    system_call(SYS_close, descriptor, 0, 0, 0, 0);
    if (!file) return false;
    const char *found = soname_in(file, (size_t)size);
    size_t length = 0;
    for (; found && found + length < file + size && found[length] && length + 1 < room; length++)
        soname[length] = found[length];
    soname[length] = 0;
    system_call(SYS_munmap, (long)file, size, 0, 0, 0);
    return found;
}

const char *soname_of(const struct link_map *object) {
    return (const char *)table(object, DT_STRTAB) + value_of(object->l_ld, DT_SONAME);
}

const char *find_needed(const struct link_map *object, bool matches(const char *name)) {
    const char *strings = table(object, DT_STRTAB);
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && matches(strings + entry->d_un.d_val)) return strings + entry->d_un.d_val;
    return NULL;
}

bool imports(const struct link_map *object, bool matches(const ElfW(Sym) *symbol, const char *name)) {
    static const ElfW(Sxword) tags[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const ElfW(Sym) *symbols = table(object, DT_SYMTAB);
    const char *strings = table(object, DT_STRTAB);
    for (size_t kind = 0; kind < LENGTH(tags); kind++) {
        const ElfW(Rela) *relocations = table(object, tags[kind][0]);
        size_t count = value_of(object->l_ld, tags[kind][1]) / sizeof *relocations;
        /* Those that need no symbol come first, and a large program has millions. */
        for (size_t index = kind == 0 ? value_of(object->l_ld, DT_RELACOUNT) : 0; index < count; index++) {
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[index].r_info)];
            if (symbol->st_shndx == SHN_UNDEF && matches(symbol, strings + symbol->st_name)) return true;
        }
    }
    return false;
}

uintptr_t *jump_slot(const struct link_map *object, const char *function) {
    const ElfW(Sym) *symbols = table(object, DT_SYMTAB);
    const ElfW(Rela) *relocations = table(object, DT_JMPREL);
    const char *strings = table(object, DT_STRTAB);
    uintptr_t *slot = NULL;
    for (size_t index = value_of(object->l_ld, DT_PLTRELSZ) / sizeof *relocations; index-- > 0;) {
        if (!equal(strings + symbols[ELF64_R_SYM(relocations[index].r_info)].st_name, function)) continue;
        if (slot) return NULL;
        slot = (uintptr_t *)(object->l_addr + relocations[index].r_offset);
    }
    return slot;
}

bool has_flag(const struct link_map *object, unsigned long flag) { return value_of(object->l_ld, DT_FLAGS) & flag; }

size_t thread_local_size(const struct link_map *library) {
    /* The header lies at the load address, unless the library was linked for a fixed one. Then nothing may be there. */
    const ElfW(Ehdr) *header = (const void *)library->l_addr;
    unsigned char resident;
    if (system_call(SYS_mincore, (long)header, 1, (long)&resident, 0, 0) < 0 || !is_elf(header)) return 0;
    for (const ElfW(Phdr) *segment = segments(header); segment < segments(header) + header->e_phnum; segment++)
        if (segment->p_type == PT_TLS) return segment->p_memsz + segment->p_align;
    return 0;
}
