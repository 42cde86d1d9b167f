#include "lib/runtime/agent/symbol_sender.h"

#include "lib/base/memory_map.h"
#include "lib/base/protobuf.h"
#include "lib/runtime/common/symbol_files.h"

enum { RECEIPT_WANTED = 7 };
enum { WANTED_BUILD_ID = 1, WANTED_HELD };
enum { FILE_NAME = 1, FILE_PART_OF, FILE_SIZE };

/* Compared as bytes, so it has no padding. */
struct want {
    struct build_id build_id;
    uint8_t held;
};

struct symbol_sending {
    struct link *link;
    const struct build_id *build_id;
    struct err *err;
};

static bool open_matching(struct binary *binary, const char *path, const struct build_id *id) {
    return binary_open(binary, path) && build_id_compare(&binary->build_id, id) == 0;
}

static bool send_file(void *context, const struct symbol_file *file, enum symbol_quality *held) {
    const struct symbol_sending *sending = context;
    struct link *link = sending->link;
    message_begin(&link->request, CLIENT_SYMBOL_FILE);
    message_text(&link->request, FILE_NAME, text_is_plain(file->name) ? file->name : "");
    if (file->is_part)
        message_bytes(&link->request, FILE_PART_OF, sending->build_id->bytes, sending->build_id->len);
    message_number(&link->request, FILE_SIZE, file->binary->size);
    if (link_send_file(link, file->binary->fd, file->binary->size, sending->err)) {
        if (link->held) /* which an older daemon does not tell */
            *held = link->held;
        return true;
    }
    if (link->refused && link->settings->verbose)
        runtime_say("%s: %s", file->name, sending->err->msg);
    if (!file->is_part)
        *held = SYMBOLS_NONE;
    return link->refused;
}

static bool send_wanted(struct link *link, const struct want *want, struct bytes map, struct err *err) {
    SCOPED(binary_deinit) struct binary binary = BINARY_INIT;
    struct lines lines = lines_over(map);
    char path[PATH_MAX];
    for (struct map_line line; memory_map_next_code(&lines, &line);) {
        /* The program's own file stays readable after it was replaced. */
        if (map_path_copy(line.path, path, sizeof path) &&
            (open_matching(&binary, path, &want->build_id) ||
             (map_line_is_deleted(&line) && open_matching(&binary, "/proc/thread-self/exe", &want->build_id))))
            return symbol_files_visit(&binary, path, want->held, send_file,
                                      &(struct symbol_sending){link, &want->build_id, err});
    }
    return true;
}

static bool read_want(struct cursor message, struct want *out, struct err *err) {
    *out = (struct want){0};
    for (struct protobuf_field field; cursor_left(&message);) {
        if (!protobuf_next(&message, &field, err))
            return false;
        if (field.number == WANTED_BUILD_ID)
            out->build_id = build_id_of(protobuf_bytes(&field).data, protobuf_bytes(&field).len);
        if (field.number == WANTED_HELD)
            out->held = (uint8_t)field.value;
    }
    return true;
}

static bool was_offered(const struct region *offers, const struct want *want) {
    for (size_t at = 0; at < offers->len; at += sizeof *want)
        if (memcmp(offers->data + at, want, sizeof *want) == 0)
            return true;
    return false;
}

bool symbol_sender_run(struct symbol_sender *sender, struct link *link, struct bytes map, struct err *err) {
    /* Only the last Receipt's wants are remembered, so a daemon that has lost a file gets it again. */
    SCOPED(region_deinit) struct region receipt = link->receipt, before = sender->offers;
    link->receipt = sender->offers = (struct region){0};
    struct cursor message = cursor_over(region_bytes(&receipt));
    for (struct protobuf_field field; cursor_left(&message);) {
        struct want want;
        if (!protobuf_next(&message, &field, err))
            return false;
        if (field.number == RECEIPT_WANTED &&
            !(read_want(field.body, &want, err) &&
              (!want.build_id.len || was_offered(&before, &want) || send_wanted(link, &want, map, err)) &&
              region_append(&sender->offers, &want, sizeof want, err)))
            return false;
    }
    return true;
}
