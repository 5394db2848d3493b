/* What the C tests share. A failed check prints its line and ends the process. */
#define _GNU_SOURCE
#include <eccl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == 0)
/* The call gives this result, and the text of the latest error has these words. */
#define FAILS(call, result, words) CHECK((call) == (result) && strstr(ecclGetLastError(NULL), words))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline void check(int holds, const char *text, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s\nlatest error: %s\n", file, line, text, ecclGetLastError(NULL));
        _exit(1);
    }
}

static inline ecclComm_t join_world(int *rank, int *size) {
    ecclComm_t comm;
    OK(ecclCommInitWorld(&comm));
    OK(ecclCommUserRank(comm, rank));
    OK(ecclCommCount(comm, size));
    return comm;
}

static inline int sum_of(int value, ecclComm_t comm) {
    OK(ecclAllReduce(&value, &value, 1, ecclInt, ecclSum, comm, NULL));
    return value;
}
