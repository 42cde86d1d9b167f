#include "lib/local/spill.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MEMORY_BYTES = 1 << 20 };

void spill_deinit(struct spill *spill) {
    if (spill->file_bytes)
        close(spill->fd);
    buf_deinit(&spill->newest);
    *spill = (struct spill){0};
}

static void move_to_file(struct spill *spill) {
    const char *folder = secure_getenv("TMPDIR");
    if (!spill->file_bytes)
        spill->fd = open(folder ? folder : P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (pwrite(spill->fd, spill->newest.data, spill->newest.len, (off_t)spill->file_bytes) ==
        (ssize_t)spill->newest.len) {
        spill->file_bytes += spill->newest.len;
        spill->newest.len = 0;
        return;
    }
    spill->stays_in_memory = true;
    if (!spill->file_bytes && spill->fd >= 0)
        close(spill->fd);
}

bool spill_write(struct spill *spill, struct bytes record, struct spilled *out, struct err *err) {
    if (spill->newest.len && spill->newest.len + record.len > MEMORY_BYTES && !spill->stays_in_memory)
        move_to_file(spill);
    *out = (struct spilled){spill->file_bytes + spill->newest.len, record.len};
    if (record.len)
        buf_append(&spill->newest, record.data, record.len);
    return buf_ok(&spill->newest, err);
}

bool spill_read(const struct spill *spill, struct spilled record, struct buf *out, struct err *err) {
    out->len = 0;
    if (!record.bytes)
        return true;
    uint8_t *room = buf_room(out, record.bytes);
    if (!room)
        return err_nomem(err);
    if (record.offset >= spill->file_bytes)
        memcpy(room, spill->newest.data + (record.offset - spill->file_bytes), record.bytes);
    else if (pread(spill->fd, room, record.bytes, (off_t)record.offset) != (ssize_t)record.bytes)
        return err_errno(err, "cannot read a temporary file");
    out->len = record.bytes;
    return true;
}
