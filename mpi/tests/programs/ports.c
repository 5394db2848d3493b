/* Two jobs meet: `ports server NAME` and `ports client NAME`. */
#include <unistd.h>

#include "check.h"

static char port[MPI_MAX_PORT_NAME];

static void talk(MPI_Comm other, int is_server) {
    int count, sum, one = 1 + is_server;
    MPI_Comm_remote_size(other, &count);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, other);
    CHECK(sum == count * (2 - is_server));
    CHECK(MPI_Comm_disconnect(&other) == MPI_SUCCESS);
}

static void serve(const char *name) {
    MPI_Comm client;
    MPI_Info briefly;
    MPI_Info_create(&briefly);
    MPI_Info_set(briefly, "timeout", "0.01");
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    FAILS(MPI_ERR_PORT, "nobody came", MPI_Comm_accept, port, briefly, 0, WORLD, &client);
    MPI_Info_free(&briefly);
    if (rank == 0) {
        CHECK(MPI_Publish_name(name, MPI_INFO_NULL, port) == MPI_SUCCESS);
        FAILS(MPI_ERR_SERVICE, "already", MPI_Publish_name, name, MPI_INFO_NULL, "another");
    }
    for (int round = 0; round < 2; round++) {
        CHECK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client) == MPI_SUCCESS);
        talk(client, 1);
    }
    if (rank == 0) {
        FAILS(MPI_ERR_SERVICE, name, MPI_Unpublish_name, name, MPI_INFO_NULL, "another");
        CHECK(MPI_Unpublish_name(name, MPI_INFO_NULL, port) == MPI_SUCCESS && MPI_Close_port(port) == MPI_SUCCESS);
        FAILS(MPI_ERR_PORT, "no port", MPI_Close_port, port);
    }
    FAILS(MPI_ERR_PORT, "", MPI_Comm_connect, port, MPI_INFO_NULL, 0, WORLD, &client);
    FAILS(MPI_ERR_NAME, name, MPI_Lookup_name, name, MPI_INFO_NULL, port);
}

static void visit(const char *name) {
    MPI_Comm server;
    char forged[MPI_MAX_PORT_NAME];
    while (MPI_Lookup_name(name, MPI_INFO_NULL, port) != MPI_SUCCESS) usleep(2000);
    char *secret = strchr(strcpy(forged, port), '/') + 1;
    *secret = *secret == '0' ? '1' : '0';
    FAILS(MPI_ERR_PORT, "secret", MPI_Comm_connect, forged, MPI_INFO_NULL, 0, WORLD, &server);
    FAILS(MPI_ERR_PORT, "not the name of a port", MPI_Comm_connect, "host:27", MPI_INFO_NULL, 0, WORLD, &server);
    for (int round = 0; round < 2; round++) {
        CHECK(MPI_Comm_connect(port, MPI_INFO_NULL, size - 1, WORLD, &server) == MPI_SUCCESS);
        talk(server, 0);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    (strcmp(argv[1], "server") ? visit : serve)(argv[2]);
    return finish();
}
