/* socket_floor FILE...: the least that ingest could cost. One process writes the files to a Unix socket with default
 * buffers, and another reads and hashes them. It prints the number of bytes that arrived, and their hash. */
#include "lib/base/file.h"
#include "lib/base/hash.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 18 };

static int write_files(int socket, char **paths) {
    for (; *paths; paths++) {
        SCOPED(file_content_deinit) struct file_content file = {0};
        struct err err;
        if (!file_load(*paths, &file, &err) ||
            write(socket, file.bytes.data, file.bytes.len) != (ssize_t)file.bytes.len)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    static uint8_t piece[PIECE_BYTES];
    int ends[2];
    if (argc < 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return EXIT_FAILURE;
    if (fork() == 0)
        return write_files(ends[1], argv + 1);
    close(ends[1]);
    uint64_t bytes = 0, hash = 0;
    for (ssize_t got; (got = read(ends[0], piece, sizeof piece)) > 0; bytes += (uint64_t)got)
        hash ^= hash128(piece, (size_t)got).low;
    printf("%" PRIu64 " %016" PRIx64 "\n", bytes, hash);
    int status;
    return wait(&status) > 0 && status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
