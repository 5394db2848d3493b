/* Messages and counts past 2 GiB, between two ranks. */
#include "check.h"
#include <stdint.h>

#define BYTES 2147483656LL
#define WORDS (BYTES / 8)
#define INTS 536870912

static uint64_t *words;

/* Every word differs from the others, and from itself in the other rounds. */
static void fill(uint64_t round) {
    for (uint64_t i = 0; i < WORDS; i++) words[i] = i << 8 | round;
}

static void verify(uint64_t round, uint64_t count) {
    uint64_t wrong = 0;
    for (uint64_t i = 0; i < count; i++) wrong |= words[i] ^ (i << 8 | round);
    CHECK(!wrong);
}

int main(void) {
    MPI_Status status;
    MPI_Datatype whole;
    MPI_Count count;
    int small;
    start(MPI_THREAD_SINGLE);
    words = malloc(BYTES);
    CHECK(size == 2 && words);

    if (rank == 0) fill(1);
    MPI_Bcast(words, INTS, MPI_INT, 0, WORLD);
    verify(1, INTS / 2);

    MPI_Type_contiguous_c(BYTES, MPI_BYTE, &whole);
    MPI_Type_size(whole, &small);
    MPI_Type_size_c(whole, &count);
    CHECK(small == MPI_UNDEFINED && count == BYTES);
    if (rank == 0) {
        fill(2);
        MPI_Send_c(words, BYTES, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv(words, 1, committed(whole), 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK(count == BYTES && count_of(&status, MPI_BYTE) == MPI_UNDEFINED && count_of(&status, whole) == 1);
        verify(2, WORDS);
    }

    fill(4 << rank);
    MPI_Allreduce_c(MPI_IN_PLACE, words, BYTES, MPI_UINT8_T, MPI_BOR, WORLD);
    verify(4 | 8, WORDS);
    free(words);
    return finish();
}
