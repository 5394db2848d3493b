/* One process for each rank, under a launcher: ringmesh run -n 3 ./launched */
#include "example.h"

int main(void) {
    ecclComm_t comm;
    CHECK(ecclCommInitWorld(&comm));
    sum_ranks(comm);
    return 0;
}
