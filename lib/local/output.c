#include "lib/local/output.h"

#include <unistd.h>

const struct param_spec output_params[] = {
    {.name = "output", .letter = 'o', .value = "FILE", .help = "where to write; - is standard output"},
    {0},
};

bool output_init(struct output *output, const struct params *options, struct err *err) {
    const char *path = params_get(options, "output");
    if (!path || !*path)
        return err_set(err, ERR_USAGE, "-o FILE is required; -o - writes to standard output");
    return output_open(output, path, err);
}

bool output_is_standard(const char *path) {
    struct stat named, standard;
    return strcmp(path, "-") == 0 ||
           (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 && file_is_same(&named, &standard));
}

bool output_open(struct output *output, const char *path, struct err *err) {
    output->path = path;
    if (output_is_standard(path)) {
        output->stream = stdout;
        return true;
    }
    /* A link is followed, so that the file behind it is what gets replaced. */
    SCOPED(free_scoped) char *target = realpath(output->path, NULL);
    struct stat status;
    bool exists = stat(output->path, &status) == 0;
    if (exists && !(S_ISREG(status.st_mode) && target)) {
        output->stream = fopen(output->path, "we");
        return output->stream || err_errno(err, "cannot write %s", output->path);
    }
    if (!file_draft_init(&output->draft, target ? target : output->path, err))
        return false;
    output->stream = output->draft.stream;
    if (exists) /* not every file system has modes */
        (void)fchmod(fileno(output->stream), status.st_mode & ACCESSPERMS);
    return true;
}

bool output_commit(struct output *output, struct err *err) {
    if (!output->draft.stream)
        return file_flush(output->stream, output->stream == stdout ? "standard output" : output->path, err);
    bool ok = file_draft_commit(&output->draft, err);
    output->stream = output->draft.stream;
    return ok;
}

void output_deinit(struct output *output) {
    if (output->stream != stdout && output->stream != output->draft.stream)
        stream_scoped(&output->stream);
    file_draft_deinit(&output->draft);
    output->stream = NULL;
}
