#include "daemon/socket/peer.h"

#include "lib/base/file.h"
#include "lib/commands/common/query.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STAT_FIELDS_FROM_NAME_TO_START = 20 };

bool peer_init(struct peer *out, int socket, struct err *err) {
    struct ucred credentials;
    socklen_t len = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &len) != 0)
        return err_errno(err, "cannot learn who the client is");
    out->pid = credentials.pid;
    out->uid = credentials.uid;

    len = 0;
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){0}, &len); /* only to learn the length */
    if (!vec_reserve(&out->groups, (len / sizeof(gid_t)) + 1))
        return err_nomem(err);
    if (len > 0 && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, out->groups.at, &len) != 0)
        return err_errno(err, "cannot learn the client's groups");
    out->groups.len = len / sizeof(gid_t);
    out->groups.at[out->groups.len++] = credentials.gid;
    return true;
}

bool peer_add_users_groups(struct peer *peer, struct err *err) {
    char strings[PATH_MAX];
    struct passwd entry, *user;
    int count = 0;
    if (getpwuid_r(peer->uid, &entry, strings, sizeof strings, &user) != 0 || !user)
        return true;
    getgrouplist(user->pw_name, user->pw_gid, &(gid_t){0}, &count); /* only to learn the count */
    if (!vec_reserve(&peer->groups, (size_t)count))
        return err_nomem(err);
    if (getgrouplist(user->pw_name, user->pw_gid, peer->groups.at + peer->groups.len, &count) > 0)
        peer->groups.len += (size_t)count;
    return true;
}

void peer_deinit(struct peer *peer) {
    vec_deinit(&peer->groups);
}

/* Leaves "" if the process is gone. */
static void read_process_file(pid_t pid, const char *name, char out[static PATH_MAX]) {
    snprintf(out, PATH_MAX, "/proc/%d/%s", pid, name);
    SCOPED(fd_scoped) int fd = open(out, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, out, PATH_MAX - 1);
    out[len > 0 ? len : 0] = '\0';
}

void peer_identify(struct peer *peer) {
    char stat[PATH_MAX], command_line[PATH_MAX], host[HOST_NAME_MAX + 1] = "";
    read_process_file(peer->pid, "stat", stat);
    read_process_file(peer->pid, "cmdline", command_line);
    gethostname(host, sizeof host - 1);

    const char *name = "", *field = NULL;
    char *opening = strchr(stat, '('), *closing = strrchr(stat, ')');
    if (opening && closing) {
        *closing = '\0';
        /* The kernel cuts the name at 15 bytes; the command line usually has all of it. */
        const char *cut = opening + 1, *whole = path_base(command_line);
        name = strlen(cut) == 15 && strncmp(whole, cut, strlen(cut)) == 0 ? whole : cut;
        field = closing;
    }
    for (int i = 0; field && i < STAT_FIELDS_FROM_NAME_TO_START; i++)
        field = strchr(field + 1, ' ');
    struct err unusable;
    snprintf(peer->program, sizeof peer->program, "%.*s", SERVICE_MAX_BYTES,
             service_check(name, &unusable) ? name : "unknown");
    snprintf(peer->process, sizeof peer->process, "%s/%d/%llu", host, peer->pid, field ? strtoull(field, NULL, 10) : 0);
}

static bool read_rule(const char *word, struct access_rule *rule, struct err *err) {
    if (strcmp(word, "*") == 0)
        return true;
    rule->kind = *word == '@' ? ACCESS_GROUP : ACCESS_USER;
    const char *name = word + (rule->kind == ACCESS_GROUP);
    uint64_t number;
    const struct group *group;
    const struct passwd *user;
    if (text_to_u64(name, &number, err) && number < UINT32_MAX)
        rule->id = (id_t)number;
    else if (rule->kind == ACCESS_GROUP && (group = getgrnam(name)))
        rule->id = group->gr_gid;
    else if (rule->kind == ACCESS_USER && (user = getpwnam(name)))
        rule->id = user->pw_uid;
    else
        return err_set(err, ERR_USAGE, "there is no %s \"%s\"", rule->kind == ACCESS_GROUP ? "group" : "user", name);
    return true;
}

static bool add_rules(struct access *access, const char *setting, const char *list, unsigned right, struct err *err) {
    SCOPED(free_scoped) char *words = strdup(list ? list : "");
    if (!words)
        return err_nomem(err);
    for (char *rest = words, *word; (word = strtok_r(rest, " \t,", &rest));) {
        struct access_rule rule = {.right = right};
        if (!read_rule(word, &rule, err))
            return err_prefix(err, "%s", setting);
        if (!vec_push(&access->rules, rule))
            return err_nomem(err);
    }
    return true;
}

bool access_init(struct access *out, const struct settings *settings, struct err *err) {
    return add_rules(out, "allow-send", settings->allow_send, RIGHT_SEND, err) &&
           add_rules(out, "allow-read", settings->allow_read, RIGHT_READ, err) &&
           add_rules(out, "allow-admin", settings->allow_admin, RIGHT_SEND | RIGHT_READ | RIGHT_ADMIN, err);
}

void access_deinit(struct access *access) {
    vec_deinit(&access->rules);
}

static bool rule_applies(const struct access_rule *rule, const struct peer *peer) {
    for (size_t i = 0; rule->kind == ACCESS_GROUP && i < peer->groups.len; i++)
        if (peer->groups.at[i] == rule->id)
            return true;
    return rule->kind == ACCESS_ANYONE || (rule->kind == ACCESS_USER && rule->id == peer->uid);
}

unsigned access_rights(const struct access *access, const struct peer *peer) {
    /* These two can open the state folder anyway. */
    if (peer->uid == 0 || peer->uid == geteuid())
        return RIGHT_SEND | RIGHT_READ | RIGHT_ADMIN;
    unsigned rights = 0;
    for (size_t i = 0; i < access->rules.len; i++)
        if (rule_applies(&access->rules.at[i], peer))
            rights |= access->rules.at[i].right;
    return rights;
}
