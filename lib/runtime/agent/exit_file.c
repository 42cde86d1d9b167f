#include "lib/runtime/agent/exit_file.h"

#include "lib/base/exit_file.h"
#include "lib/base/vec.h"
#include "lib/base/wire_socket.h"
#include "lib/runtime/agent/upload.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

bool exit_file_write(const struct agent *agent, const char *path) {
    enum { WORD = sizeof(uint64_t) };
    const struct region *dump = &agent->unsent.dump;
    SCOPED(message_deinit) struct message upload = {0};
    SCOPED(fd_scoped) int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    struct stat before;
    upload_write(&upload, agent, &agent->unsent, agent->backlog.dropped, (struct bytes){0});
    message_finish(&upload);
    if (upload.failed || fd < 0 || fstat(fd, &before) != 0)
        return false;

    size_t payload_bytes = dump->len + agent->inherited.len, message_bytes = upload.bytes.len - WIRE_LENGTH_BYTES;
    struct exit_footer footer = {htole64(load_u64le(dump->data + RAW_SIZE_AT)), htole64(payload_bytes),
                                 htole64(message_bytes), htole64(EXIT_FILE_MAGIC)};
    size_t padding = -(payload_bytes + message_bytes) % WORD;
    size_t total = payload_bytes + message_bytes + padding + sizeof footer;
    const struct iovec parts[] = {{dump->data, RAW_SIZE_AT},
                                  {&(uint64_t){htole64(total)}, WORD},
                                  {dump->data + RAW_SIZE_AT + WORD, dump->len - RAW_SIZE_AT - WORD},
                                  {agent->inherited.data, agent->inherited.len},
                                  {upload.bytes.data + WIRE_LENGTH_BYTES, message_bytes},
                                  {&(uint64_t){0}, padding},
                                  {&footer, sizeof footer}};
    if (writev(fd, parts, COUNT_OF(parts)) == (ssize_t)total)
        return true;
    (void)!ftruncate(fd, before.st_size);
    return false;
}
