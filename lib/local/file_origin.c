#include "lib/local/file_origin.h"

#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/decode/decode.h"
#include "lib/decode/dump_name.h"

#include <unistd.h>

static bool set_escaped(bool (*set)(struct envelope *, const char *, struct err *), struct envelope *envelope,
                        const char *text, struct err *err) {
    SCOPED(free_scoped) char *plain = text_escaped(text);
    return plain ? set(envelope, plain, err) : err_nomem(err);
}

static uint64_t hash_folder(const char *path) {
    char given[PATH_MAX], real[PATH_MAX];
    snprintf(given, sizeof given, "%.*s.", (int)(path_base(path) - path), path);
    const char *folder = realpath(given, real) ? real : given;
    return hash64(folder, strlen(folder), 0) | 1;
}

bool file_origin_read(const char *path, struct bytes head, struct envelope *envelope, struct err *err) {
    char host[HOST_NAME_MAX + 1] = "", process[PROCESS_MAX_BYTES + 1];
    if (gethostname(host, sizeof host - 1) != 0)
        return err_errno(err, "cannot read the host's name");
    if (!set_escaped(envelope_set_sender, envelope, host, err))
        return false;
    envelope->inferred = !*envelope->process;
    if (!path)
        return true;
    struct dump_name name = dump_name_parse(path, decode_is_raw_memprof(head));
    envelope->folder = hash_folder(path);
    envelope->has_sequence = name.has_sequence;
    envelope->sequence = name.sequence;
    if (!envelope_set_file_name(envelope, path, err))
        return false;
    if (!envelope->inferred || !name.process.len)
        return true;
    snprintf(process, sizeof process, "%s/%.*s", host, (int)name.process.len, name.process.data);
    return set_escaped(envelope_set_process, envelope, process, err);
}
