#include "lib/scrape/target.h"

#include "lib/base/process.h"
#include "lib/decode/sampler_records.h"
#include "lib/symbols/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

/* A new process is reported soon, and then less and less often until its interval is reached. */
enum { FIRST_REPORT_MS = 1000, REPORT_BACKOFF = 3 };
enum { PEAK_MARGIN = 10, MIN_RESIDENT_PEAK = 16 << 20 };
#define STOPPED_MARK "[seccomp stopped the sampler] "

/* One reading of a table. */
struct copy {
    struct buf bytes;
    struct table_header header;
    struct cursor records;
};

static void copy_deinit(struct copy *copy) {
    buf_deinit(&copy->bytes);
}

static off_t offset_of(const struct target *target) {
    return (off_t)target->place.spare * SPARE_BYTES;
}

static bool read_header(const struct target *target, struct table_header *out) {
    return pread(target->table, out, sizeof *out, offset_of(target)) == sizeof *out && out->magic == TABLE_MAGIC;
}

/* The header is read again with the rest, so that its peak is of the same moment. */
static bool read_copy(const struct target *target, struct copy *out, struct err *err) {
    struct table_header header;
    struct stat status;
    if (!read_header(target, &header) || fstat(target->table, &status) != 0 || header.used_bytes < sizeof header ||
        header.used_bytes > MIN(target->place.spare ? SPARE_BYTES : TABLE_MAX_BYTES, (uint64_t)status.st_size))
        return err_set(err, ERR_MALFORMED, "the table's header is damaged");
    uint8_t *room = buf_room(&out->bytes, header.used_bytes);
    if (!room)
        return err_nomem(err);
    if (pread(target->table, room, header.used_bytes, offset_of(target)) != (ssize_t)header.used_bytes)
        return err_set(err, ERR_TRUNCATED, "the table was cut short");
    out->bytes.len = header.used_bytes;
    memcpy(room + offsetof(struct table_header, used_bytes), &header.used_bytes, sizeof header.used_bytes);
    return sampler_records_open(buf_bytes(&out->bytes), &out->header, &out->records, err);
}

static bool take_name(struct envelope *names, const struct sampler_record *record, struct err *err) {
    switch (record->kind) {
    case TABLE_SERVICE:
        return envelope_set_service(names, record->text, err);
    case TABLE_LABEL:
        return envelope_add_label_text(names, record->text, err);
    case TABLE_PROCESS:
        return envelope_set_process(names, record->text, err);
    case TABLE_HOST:
        return envelope_set_host(names, record->text, err);
    case TABLE_COMMAND:
        return envelope_set_command(names, record->text, err);
    default:
        return true;
    }
}

static bool read_names(struct target *target, struct err *err) {
    SCOPED(copy_deinit) struct copy copy = {0};
    const struct table_header *header = &copy.header;
    struct envelope *names = &target->names;
    if (!read_copy(target, &copy, err))
        return false;
    for (struct sampler_record record; cursor_left(&copy.records);)
        if (!sampler_records_next(&copy.records, &record, err) || !take_name(names, &record, err))
            return false;
    int64_t now_ms = time_monotonic_ms();
    names->interval_ms = MIN(MAX(header->interval_ms, REPORT_MIN_INTERVAL_MS), DAY_MS);
    names->facts.pid = header->pid;
    names->facts.parent_pid = header->parent_pid;
    names->facts.started_ms = header->started_ms;
    target->started_monotonic_ms = MIN(MAX(header->started_monotonic_ms, 0), now_ms);
    target->due_ms = target->started_monotonic_ms + MIN(names->interval_ms, FIRST_REPORT_MS);
    target->notes = header->notes;
    target->is_forked = header->flags & TABLE_FORKED;
    return (names->service[0] && names->process[0]) || err_set(err, ERR_MALFORMED, "the table names no process");
}

/* Only a table that is kept is opened for writing, since closing it then looks like the end of its process. */
static bool make_writable(struct target *target, struct err *err) {
    char path[NAME_MAX];
    snprintf(path, sizeof path, "/proc/self/fd/%d", target->table);
    int writable = open(path, O_RDWR | O_CLOEXEC);
    if (writable < 0)
        return err_errno(err, "cannot write to the table");
    close(target->table);
    target->table = writable;
    return true;
}

static bool open_table(struct target *target, struct err *err) {
    struct table_header header;
    if (!table_place_parse(target->name, &target->place))
        return err_set(err, ERR_NOT_FOUND, "that is no table's name");
    target->table = table_file_open(target->folder, target->place.file, O_RDONLY, &target->status);
    if (target->table < 0)
        return errno == EMLINK ? err_set(err, ERR_MALFORMED, "the table is no file of its own")
                               : err_errno(err, "cannot open the table");
    target->ended = target->ended_unseen = !target_is_alive(target);
    bool is_new = time_now_ms() - time_of_timespec(target->status.st_ctim) < MINUTE_MS;
    if (!read_header(target, &header) && (!target->ended || (is_new && !target->status.st_size)))
        return err_set(err, ERR_UNAVAILABLE, "the table is not ready");
    return read_names(target, err) && make_writable(target, err);
}

bool target_open(int folder, const char *name, struct target **out, struct err *err) {
    struct target *target = malloc(sizeof *target);
    if (!target)
        return err_nomem(err);
    *target = (struct target){.folder = folder, .table = -1, .names = ENVELOPE_INIT, .probe = PROBE_INIT};
    snprintf(target->name, sizeof target->name, "%s", name);
    if (!open_table(target, err)) {
        target_destroy(target);
        return false;
    }
    *out = target;
    return true;
}

void target_destroy(struct target *target) {
    fd_scoped(&target->table);
    envelope_deinit(&target->names);
    probe_deinit(&target->probe);
    free(target);
}

/* The program could have put another file in its table's place. */
static int open_again(const struct target *target, int mode) {
    struct stat status;
    int fd = table_file_open(target->folder, target->place.file, mode, &status);
    if (fd < 0 || (file_is_same(&status, &target->status) && status.st_uid == target->status.st_uid))
        return fd;
    close(fd);
    errno = ENOENT;
    return -1;
}

static void close_if_brief(struct target *target) {
    if (!target->is_brief)
        return;
    fd_scoped(&target->table);
    target->table = -1;
    probe_deinit(&target->probe);
}

void target_make_brief(struct target *target) {
    target->is_brief = true;
    close_if_brief(target);
}

bool target_is_alive(const struct target *target) {
    SCOPED(fd_scoped) int opened = target->is_brief ? open_again(target, O_RDONLY) : -1;
    if (target->is_brief && opened < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    return table_is_held(target->is_brief ? opened : target->table, target->place.spare);
}

static uint64_t age_of(const struct target *target) {
    return (uint64_t)(time_monotonic_ms() - target->started_monotonic_ms);
}

static void write_notes(const struct target *target) {
    SCOPED(fd_scoped) int opened = target->is_brief ? open_again(target, O_RDWR) : -1;
    (void)!pwrite(target->is_brief ? opened : target->table, &target->notes, sizeof target->notes,
                  offset_of(target) + (off_t)offsetof(struct table_header, notes));
}

void target_announced(struct target *target, pid_t pid) {
    if (!target->announced && !target->ended) {
        target->announced = true;
        target->notes.pid = (uint64_t)pid;
        write_notes(target);
        probe_attach(&target->probe, pid);
        target_poll(target);
    }
    close_if_brief(target);
}

void target_found(struct target *target) {
    if (target->ended)
        return;
    pid_t own = (pid_t)target->names.facts.pid;
    if (!target->notes.pid && probe_sees_mapped(own, target->place.file))
        target->notes.pid = (uint64_t)own;
    target->notes.requests++;
    write_notes(target);
    probe_attach(&target->probe, (pid_t)target->notes.pid);
    close_if_brief(target);
}

const char *target_next_warning(struct target *target) {
    static const struct {
        enum table_flag flag;
        const char *text;
    } warnings[] = {
        {TABLE_STOPPED, "sampling has stopped, as the program's seccomp filter forbids system calls that it needs"},
        {TABLE_TOUCH_STOPPED,
         "--touch has stopped, as the program's seccomp filter forbids system calls that it needs"},
        {TABLE_CHILD_LOST, "a child that it forks or a program that it runs in its sandbox is not sampled"},
    };
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        if (target->flags & ~target->flags_told & warnings[i].flag) {
            target->flags_told |= warnings[i].flag;
            return warnings[i].text;
        }
    return NULL;
}

void target_poll(struct target *target) {
    probe_poll(&target->probe, age_of(target));
}

/* For a program that could not pass its files. Only a user who could open the state folder anyway may name a path. */
static void open_binary(const struct target *target, const struct sampler_record *module, struct scraped_list *out) {
    struct elf_file file;
    struct err unusable;
    int fd;
    if ((target->status.st_uid != 0 && target->status.st_uid != geteuid()) || !module->build_id.len ||
        module->text[0] != '/' || sampler_was_offered(target->folder, &module->build_id) ||
        !elf_file_open(module->text, &fd, &unusable))
        return;
    if (elf_file_read(fd, &file, &unusable) && build_id_compare(&file.build_id, &module->build_id) == 0)
        scraped_add_file(out, target->folder, fd, &module->build_id);
    else
        close(fd);
}

typedef VEC(struct table_mapping) mapping_list;

static bool read_records(const struct target *target, struct cursor records, mapping_list *mappings,
                         struct scraped_list *out, struct err *err) {
    for (struct sampler_record record; cursor_left(&records);) {
        struct table_mapping mapping;
        if (!sampler_records_next(&records, &record, err))
            return false;
        if (record.kind == TABLE_MODULE && (target->ended || !target->has_reported))
            open_binary(target, &record, out);
        if (record.kind != TABLE_MAPPING)
            continue;
        memcpy(&mapping, record.content.data, sizeof mapping);
        if (mapping.start < mapping.end && !vec_push(mappings, mapping))
            return err_nomem(err);
    }
    return true;
}

static struct scraped *add_report(const struct target *target, const struct copy *copy, uint64_t age_ms,
                                  struct scraped_list *out, struct err *err) {
    struct scraped *report = scraped_add_report(out);
    if (!report) {
        (void)err_nomem(err);
        return NULL;
    }
    buf_append(&report->dump, copy->bytes.data, copy->bytes.len);
    if (!buf_ok(&report->dump, err) || !envelope_copy(&report->envelope, &target->names, err)) {
        TAILQ_REMOVE(out, report, link);
        scraped_destroy(report);
        return NULL;
    }
    memcpy(report->dump.data + offsetof(struct table_header, notes), &target->notes, sizeof target->notes);
    /* A table on disk can outlive the boot by which the monotonic clock counts. */
    report->envelope.time_ms = target->ended_unseen ? target->names.facts.started_ms + (int64_t)age_ms
                                                    : time_now_ms() - MAX((int64_t)(age_of(target) - age_ms), 0);
    report->envelope.has_sequence = true;
    report->envelope.sequence = 2 * target->notes.reports;
    return report;
}

static bool stands_out(uint64_t highest, uint64_t before, uint64_t after) {
    uint64_t around = MAX(before, after);
    return highest > around && highest - around > around / PEAK_MARGIN;
}

static enum process_end end_of(const struct target *target, const struct table_header *header) {
    if (!target->ended)
        return END_NONE;
    if (header->end != TABLE_RUNNING)
        return END_EXITED;
    return probe_was_killed_for_memory(&target->probe) ? END_OUT_OF_MEMORY : END_VANISHED;
}

static bool add_reports(struct target *target, const struct copy *copy, const struct resident_clues *clues,
                        struct scraped_list *out, struct err *err) {
    const struct table_header *header = &copy->header;
    struct probe *probe = &target->probe;
    bool peak_is_new = header->peak.reports == target->notes.reports;
    bool was_seen = !target->ended_unseen && header->end == TABLE_RUNNING;
    target->notes.age_ms = MAX(MAX(header->age_ms, target->notes.age_ms), was_seen ? age_of(target) : 0);
    target->notes.reports++;
    write_notes(target);

    probe_note_rss(probe, header->resident_bytes, MIN(header->resident_age_ms, target->notes.age_ms));
    uint64_t highest_rss = probe->highest_rss, rss_before = probe->measured_rss;
    if (!target->ended)
        probe_measure(probe, clues, target->notes.age_ms);
    if (peak_is_new && (stands_out(header->peak.bytes, target->reported_bytes, header->inuse_bytes) ||
                        (highest_rss > MIN_RESIDENT_PEAK && stands_out(highest_rss, rss_before, probe->rss)))) {
        struct scraped *peak = add_report(target, copy, header->peak.age_ms, out, err);
        if (!peak)
            return false;
        peak->envelope.peak = true;
        peak->envelope.sequence--;
        peak->envelope.memory = probe_estimate(probe, highest_rss, header->peak.bytes);
    }
    struct scraped *report = add_report(target, copy, target->notes.age_ms, out, err);
    if (!report)
        return false;
    /* Its time comes from two clocks, and must not fall: the newest report tells a process's state. */
    target->reported_ms = report->envelope.time_ms = MAX(report->envelope.time_ms, target->reported_ms);
    report->envelope.end = end_of(target, header);
    report->envelope.memory = target->ended ? probe_estimate(probe, probe->rss, header->inuse_bytes) : probe->measured;
    /* Most of its RSS is shared, and nothing has measured how much. */
    if (target->is_forked && !target->has_reported && report->envelope.end == END_EXITED)
        report->envelope.memory.known = 0;
    if (target->ended)
        memcpy(report->ended_table, target->name, sizeof target->name);
    target->reported_bytes = header->inuse_bytes;
    return true;
}

/* Servers say in their title what each process is for. One that is listed as ended, and runs on, says that too. */
static void update_command(struct target *target) {
    char command[COMMAND_MAX_BYTES + 1];
    bool is_new = !target->ended && procfs_read_command(target->probe.process, command) && target_is_alive(target);
    if (target->ended && target->flags & TABLE_STOPPED)
        is_new = snprintf(command, sizeof command, STOPPED_MARK "%.*s", (int)(sizeof command - sizeof STOPPED_MARK),
                          target->names.facts.command) > 0;
    if (is_new)
        target->names.facts.command = memcpy(target->title, command, sizeof command);
}

static bool scrape(struct target *target, struct scraped_list *out, struct err *err) {
    SCOPED(copy_deinit) struct copy copy = {0};
    SCOPED(vec_scoped) mapping_list mappings = {0};
    const struct table_header *header = &copy.header;
    if (target->is_brief && (target->table = open_again(target, O_RDONLY)) < 0)
        return err_errno(err, "cannot open the table");
    if (target->is_brief && !target->ended)
        probe_attach(&target->probe, (pid_t)target->notes.pid);
    if (!read_copy(target, &copy, err))
        return false;
    target->flags = header->flags;
    /* The moment between a fork and an exec. */
    if (target->ended && header->flags & TABLE_FORKED && header->end == TABLE_EXECUTED && !header->samples &&
        !target->notes.reports)
        return true;
    update_command(target);
    return read_records(target, copy.records, &mappings, out, err) &&
           add_reports(target, &copy, &(struct resident_clues){header->inuse_bytes, mappings.at, mappings.len}, out,
                       err);
}

bool target_scrape(struct target *target, struct scraped_list *out, struct err *err) {
    bool ok = scrape(target, out, err);
    int64_t wait_ms = MIN(target->names.interval_ms, MAX((int64_t)age_of(target) * REPORT_BACKOFF, FIRST_REPORT_MS));
    target->due_ms = time_monotonic_ms() + wait_ms;
    target->has_reported = true;
    if (!target->ended)
        probe_count_kills(&target->probe);
    close_if_brief(target);
    return ok;
}
