/* Tells the libraries of each MPI by their names: STEM[-HASH].so.MAJOR[.MINOR...], where a wheel adds the hash. */
#include "audit.h"

static const struct {
    const char *stem;
    unsigned long major;
    const char *substitute;
} SUPPORTED[] = {
    {"libmpi", 12, "libmpi.so.12"},
    {"libmpich", 12, "libmpi.so.12"},
    {"libmpifort", 12, "libmpifort.so.12"},
    {"libmpichfort", 12, "libmpifort.so.12"},
    {"libmpicxx", 12, "libmpicxx.so.12"},
    {"libmpichcxx", 12, "libmpicxx.so.12"},
    {"libmpi_abi", 1, "libmpi_abi.so.1"},
};

/* Cray's MPI adds the compiler to the stem, as in libmpi_gnu_123.so.12. */
static const char *const COMPILERS[] = {"_amd", "_aocc", "_cray", "_gnu", "_intel", "_nvidia"};

static const struct {
    const char *stem;
    const char *mpi;
} UNSUPPORTED[] = {
    {"libmpi", "Open MPI"},
    {"libmpi_mpifh", "Open MPI"},
    {"libmpi_usempi", "Open MPI"},
    {"libmpi_usempi_ignore_tkr", "Open MPI"},
    {"libmpi_usempif08", "Open MPI"},
    {"libmpi_ibm", "Spectrum MPI"},
    {"libmpi_ibm_mpifh", "Spectrum MPI"},
    {"libmpi_ilp64", "Intel MPI with 64-bit integers"},
    {"libmpi_mt", "an MPI from before MPICH's ABI"},
    {"libmpich", "an MPI from before MPICH's ABI"},
    {"libmpi_abi", "another version of the standard ABI"},
};

static bool has_stem(const char *name, const char *stem) {
    const char *rest = after(name, stem);
    if (!rest) return false;
    for (size_t index = 0; index < LENGTH(COMPILERS); index++)
        if (after(rest, COMPILERS[index])) return true;
    if (*rest == '-') do rest++; while ((*rest >= '0' && *rest <= '9') || (*rest >= 'a' && *rest <= 'f'));
    return after(rest, ".so.");
}

const char *substitute_for(const char *name) {
    const char *version = find_last(name, ".so.");
    for (size_t index = 0; version && index < LENGTH(SUPPORTED); index++)
        if (has_stem(name, SUPPORTED[index].stem) && leading_number(after(version, ".so.")) == SUPPORTED[index].major)
            return SUPPORTED[index].substitute;
    return NULL;
}

const char *unsupported_mpi(const char *name) {
    if (!after(name, "libmpi") || substitute_for(name)) return NULL;
    /* Open MPI's major versions are multiples of 10; Intel MPI 4 had libmpi.so.4. */
    const char *version = after(name, "libmpi.so.");
    if (version && leading_number(version) % 10 != 0) return "another MPI";
    for (size_t index = 0; index < LENGTH(UNSUPPORTED); index++)
        if (has_stem(name, UNSUPPORTED[index].stem)) return UNSUPPORTED[index].mpi;
    return NULL;
}

bool is_init(const char *function) {
    static const char *const NAMES[] = {"mpi_init", "mpi_init_thread", "mpi_session_init"};
    char lower[32] = {0};
    size_t length = 0;
    function += *function == 'P' || *function == 'p';
    for (; function[length] && length + 1 < sizeof lower; length++)
        lower[length] = function[length] >= 'A' && function[length] <= 'Z' ? function[length] | 0x20 : function[length];
    for (size_t index = 0; index < LENGTH(NAMES); index++) {
        const char *rest = after(lower, NAMES[index]);
        if (rest && (!*rest || equal(rest, "_") || equal(rest, "__") || equal(rest, "_f08_"))) return true;
    }
    return false;
}
