#include "client/answer.h"
#include "client/command.h"

static bool has_same_advice(const json_t *a, const json_t *b) {
    return json_equal(json_object_get(a, "detail"), json_object_get(b, "detail")) &&
           json_equal(json_object_get(a, "fix"), json_object_get(b, "fix"));
}

static bool show_title(const json_t *finding, struct err *err) {
    const char *severity = json_text_at(finding, "severity");
    enum style style = strcmp(severity, "error") == 0 ? STYLE_BAD : STYLE_WARN;
    double bytes = json_number_at(finding, "bytes");
    return table_line(strcmp(severity, "note") == 0 ? STYLE_BOLD : style, err, "%s: %s", severity,
                      json_text_at(finding, "title")) &&
           (bytes == 0 || table_line(STYLE_PLAIN, err, "  Affects %s, %.1f%% of all.", text_of_bytes(bytes).s,
                                     100 * bytes / json_number_at(finding, "total_bytes")));
}

static bool show_advice(const json_t *finding, struct err *err) {
    return table_line(STYLE_DIM, err, "  %s", json_text_at(finding, "detail")) &&
           table_line(STYLE_PLAIN, err, "  Fix: %s", json_text_at(finding, "fix"));
}

static bool show_doctor(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    if (answer_is_empty(answer))
        return true;
    const json_t *findings = json_object_get(answer, "findings");
    size_t count = json_array_size(findings);
    struct short_text lead = {"Nothing is wrong with "};
    if (count)
        snprintf(lead.s, sizeof lead.s, "%.40s in ", text_of_many(count, "finding").s);
    if (!answer_print_selection(lead.s, json_object_get(answer, "selection"), err))
        return false;
    /* Several libraries often lack the same, and share one piece of advice. */
    for (size_t i = 0; i < count; i++) {
        const json_t *finding = json_array_get(findings, i);
        if (!i || !has_same_advice(json_array_get(findings, i - 1), finding))
            putchar('\n');
        if (!show_title(finding, err) ||
            (!has_same_advice(finding, json_array_get(findings, i + 1)) && !show_advice(finding, err)))
            return false;
    }
    return true;
}

const struct command command_doctor = {
    .name = "doctor",
    .group = GROUP_ASK,
    .summary = "say why a profile would match nothing, and which flag fixes it",
    .details = "It looks for missing symbols, plain -gmlt, stacks that are cut at the depth limit or stop in code "
               "without frame pointers, and repeated plain MemProf dumps. Findings do not change the exit status.",
    .example = "memprofctl doctor --service shop --since 1d",
    .query = "doctor",
    .show = show_doctor,
};
