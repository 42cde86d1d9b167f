/* Describes memprofd. */
#include "daemon/config/flags.h"
#include "daemon/config/table.h"
#include "docs/generate/manual.h"

static const char reference[] =
    ".SH CONFIGURATION FILE\n"
    "Each setting is also a key of the file that \\fB\\-\\-config\\fR names, without the dashes:\n"
    "\\fBretention = 90d\\fR. A flag wins over a key. \\fB#\\fR and \\fB;\\fR start a comment.\n"
    "An unknown key or a bad value is an error that names the line.\n"
    ".PP\nDurations are like \\fB500ms\\fR, \\fB10m\\fR or \\fB90d\\fR. Sizes are like \\fB64K\\fR or \\fB1.5GiB\\fR.\n"
    ".SH SIGNALS\n"
    ".TP\n.BR SIGTERM \", \" SIGINT\nFinish the work in flight, and exit. A second signal drops that work.\n"
    ".TP\n.B SIGHUP\nRead the configuration file again. If it has an error, the old settings stay.\n"
    ".SH FILES\n"
    "The package's units, \\fImemprofd.service\\fR and \\fImemprofd.socket\\fR, use these:\n"
    ".TP\n.I /etc/memprofd/memprofd.conf\nthe settings, annotated\n"
    ".TP\n.I /run/memprofd/memprofd.sock\nthe socket, for members of the group \\fBmemprofd\\fR\n"
    ".TP\n.I /var/lib/memprofd/state\nthe store and the symbols\n"
    ".TP\n.IR /var/lib/memprofd/snapshots/ SERVICE .memprof\nthe latest profile of a service, for clang\n"
    ".SH EXIT STATUS\n"
    "0 after a clean stop, 1 if it cannot start, 2 for a wrong flag or setting.\n"
    ".SH SEE ALSO\n"
    ".BR memprofctl (1),\nand the manual in \\fIshare/doc/memprofd\\fR under the installation's prefix.\n";

static bool describe(struct manual *manual, struct err *err) {
    manual->program = (struct manual_command){
        .name = "memprofd",
        .summary = "collect the heap profiles of a fleet",
        .details = FLAGS_PURPOSE,
        .example = FLAGS_EXAMPLE,
    };
    manual->section = "8";
    manual->reference = reference;
    if (!manual_add_options(&manual->program.options, flags_of_program, err))
        return false;
    for (const struct setting *setting = setting_table; setting->flag.name; setting++) {
        struct manual_option option = {setting->heading, setting->flag, setting->fallback, setting->needs_restart};
        if (!vec_push(&manual->program.options, option))
            return err_nomem(err);
    }
    return true;
}

int main(int argc, char **argv) {
    return manual_main(argc, argv, describe);
}
