/* memprofd-symbolizer: does the one job on its standard input and ends. It is a process of its own so that a damaged
 * or hostile file can crash it, or run it into its limits, and cost nothing else. Memory is given back by ending. */
#include "lib/base/file.h"
#include "lib/base/parallel.h"
#include "lib/symbolizer/jobs.h"
#include "lib/symbols/c_string.h"
#include "lib/symbols/child.h"

#include <sys/resource.h>
#include <unistd.h>

static job_fn *const runners[] = {[JOB_INSPECT] = run_inspect,
                                  [JOB_IDENTIFY] = run_identify,
                                  [JOB_RESOLVE] = run_resolve,
                                  [JOB_UNITS] = run_units,
                                  [JOB_CALLS] = run_calls};

static bool lower_limit(int resource, uint64_t most, struct err *err) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return err_errno(err, "cannot read the symbolizer's limits");
    limit.rlim_cur = limit.rlim_max = limit.rlim_cur < most ? limit.rlim_cur : most;
    return setrlimit(resource, &limit) == 0 || err_errno(err, "cannot set the symbolizer's limits");
}

/* The limit is on data, so the mapped binary does not count, however large it is. */
static bool limit_memory(uint64_t bytes, struct err *err) {
#ifdef SANITIZED /* a sanitizer's shadow memory would count */
    bytes = RLIM_INFINITY;
#endif
    return lower_limit(RLIMIT_DATA, bytes, err) && lower_limit(RLIMIT_CORE, 0, err);
}

static void write_verdict(const struct job *job, const struct dwarf_findings *findings, struct buf *out) {
    if (findings->damage.len) {
        buf_varint(out, VERDICT_DAMAGED);
        buf_append(out, findings->damage.data, findings->damage.len);
    } else if (findings->missing && job->own_binary_path[0]) { /* of held parts the caller knows already */
        buf_varint(out, VERDICT_PARTS_MISSING);
        part_explain_missing(&findings->first_missing, findings->missing, out);
    } else {
        buf_varint(out, VERDICT_FINE);
    }
    buf_c_string(out, "");
}

static bool run(struct err *err) {
    struct file_content input = {0};
    struct job job = {0};
    if (!file_load_fd(STDIN_FILENO, "the job", &input, err) || !job_read(input.bytes, &job, err) ||
        !limit_memory(job.memory_bytes, err))
        return false;
    if (job.kind >= COUNT_OF(runners))
        return err_set(err, ERR_USAGE, "the symbolizer knows no such job");
    struct dwarf_findings findings = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct buf verdict = {0}, body = {0};
    if (!runners[job.kind](&job, &findings, &body, err))
        return false;
    write_verdict(&job, &findings, &verdict);
    if (!buf_ok(&findings.damage, err) || !buf_ok(&verdict, err) || !buf_ok(&body, err))
        return false;
    fwrite(verdict.data, 1, verdict.len, stdout);
    if (body.len)
        fwrite(body.data, 1, body.len, stdout);
    return file_flush(stdout, "standard output", err);
}

int main(void) {
    if (isatty(STDIN_FILENO)) {
        fputs("This program is run by memprofd and memprofctl.\n", stderr);
        return 2;
    }
    child_begin();
    parallel_allow(parallel_cores());
    struct err err;
    if (!run(&err))
        child_fail(&err);
    _exit(0);
}
