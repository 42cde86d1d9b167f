/* Has the MemProf runtime write its dumps straight to the daemon's socket, argv[1]: one in mid-run and one at exit. */
#include <sanitizer/memprof_interface.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

static void *volatile kept;

__attribute__((noinline)) static void early(void) {
    kept = malloc(1000);
    free(kept);
}

__attribute__((noinline)) static void late(void) {
    kept = malloc(234);
}

int main(int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[argc - 1]);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return EXIT_FAILURE;
    __sanitizer_set_report_fd((void *)(intptr_t)fd);
    early();
    __memprof_profile_dump();
    late();
    return EXIT_SUCCESS;
}
