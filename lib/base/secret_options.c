#include "lib/base/secret_options.h"

#include "lib/base/vec.h"

#include <limits.h>
#include <string.h>

/* `login` is the subcommand of docker, podman, helm and the like. */
static const struct secret_options known[] = {
    {"mysql* mariadb* xtrabackup mariabackup", "p", "ABCEHNXcfnqrstv", true},
    {"7z* rar unrar", "p", "h", true},
    {"mongo* cqlsh cypher-shell mydumper myloader rabbitmqadmin sshpass rdesktop useradd usermod login", "p", "",
     false},
    {"redis-* valkey-* keydb-* memtier_benchmark", "a", "", false},
    {"curl", "uUEb", "46#GILNOSfgiklnqsv", false},
    {"lftp", "u", "", false},
    {"smbclient smbcacls smbget rpcclient", "U", "", false},
    {"ldap*", "w", "LZcnvx", false},
    {"zip unzip", "P", "9joqr", false},
    {"sqlcmd bcp ipmitool mosquitto_*", "P", "", false},
    {"ssh-keygen", "NP", "pqy", false},
    {"snmpget* snmpset snmpwalk snmpbulk* snmptrap", "cAX", "", false},
};
_Static_assert(COUNT_OF(known) <= CHAR_BIT * sizeof(secret_programs), "a set has a bit for each");

static bool is_listed(const char *list, struct bytes name) {
    for (size_t len; (len = strcspn(list, " ")); list += len + (list[len] == ' ')) {
        bool is_start = list[len - 1] == '*';
        if ((is_start ? name.len >= len - 1 : name.len == len) && memcmp(list, name.data, len - is_start) == 0)
            return true;
    }
    return false;
}

secret_programs secret_programs_named(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (is_listed(known[i].programs, name))
            return 1U << i;
    return 0;
}

const struct secret_options *secret_options_next(secret_programs *programs) {
    const struct secret_options *first = *programs ? &known[__builtin_ctz(*programs)] : NULL;
    *programs &= *programs - 1;
    return first;
}
