/* Stands in for a link to the ringmesh command, since a wheel cannot hold one. The command goes by argv[0]. */
#define _POSIX_C_SOURCE 200809L
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static const char command[] = "ringmesh";
    static char path[PATH_MAX + sizeof command];
    (void)argc;
    if (readlink("/proc/self/exe", path, PATH_MAX) > 0) {
        strcpy(strrchr(path, '/') + 1, command);
        execv(path, argv);
    }
    perror("ringmesh: cannot run the ringmesh command beside this one");
    return 127;
}
