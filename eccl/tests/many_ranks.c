/* The uneven collectives among enough ranks for their short blocks to be relayed. */
#include "support.h"

enum { RANKS = 33, LONGEST = 600 };
static int in[RANKS * LONGEST], out[RANKS * LONGEST];

int main(void) {
    int rank, size;
    ecclComm_t comm = join_world(&rank, &size);
    CHECK(size == RANKS);
    /* One rank's blocks are short, too long for a slot of an all-to-all, and then too long for any slot. */
    for (size_t longest = 6; longest <= LONGEST; longest *= 10) {
        size_t counts[RANKS], places[RANKS], sent[RANKS];
        for (int peer = 0; peer < size; peer++)
            counts[peer] = peer == 5 ? longest : (size_t)peer % 3, places[peer] = peer * LONGEST;
        for (int peer = 0; peer < size; peer++) sent[peer] = counts[rank];
        for (size_t i = 0; i < COUNT(in); i++) in[i] = i * RANKS + rank;
        for (int call = 0; call < 3; call++) {
            memset(out, 0xff, sizeof out);
            int *own = call == 1 ? memcpy(out + places[rank], in, counts[rank] * sizeof *in) : in;
            if (call < 2) OK(ecclAllGatherv(own, out, counts, places, ecclInt, comm, NULL));
            else OK(ecclAllToAllv(in, sent, places, out, counts, places, ecclInt, comm, NULL));
            for (int from = 0, first = call < 2 ? 0 : rank * LONGEST; from < size; from++)
                for (int i = 0; i < LONGEST; i++)
                    CHECK(out[places[from] + i] == (i < (int)counts[from] ? (first + i) * RANKS + from : -1));
        }
    }
    OK(ecclCommDestroy(comm));
}
