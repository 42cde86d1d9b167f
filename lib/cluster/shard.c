#include "lib/cluster/shard.h"

#include "lib/base/hash.h"
#include "lib/base/vec.h"

bool shard_parse(const char *text, struct shard *out, struct err *err) {
    SCOPED(free_scoped) char *copy = strdup(text);
    if (!copy)
        return err_nomem(err);
    char *slash = strchr(copy, '/');
    uint64_t number, count;
    if (slash)
        *slash = '\0';
    if (!slash || !text_to_u64(text_trim(copy), &number, err) || !text_to_u64(text_trim(slash + 1), &count, err) ||
        number < 1 || number > count)
        return err_set(err, ERR_USAGE, "\"%s\" is not K/N with K from 1 to N, such as 1/2 or 2/2", text);
    if (count > SHARDS_MAX)
        return err_set(err, ERR_USAGE, "there can be at most %d shards", SHARDS_MAX);
    *out = (struct shard){(unsigned)number, (unsigned)count};
    return true;
}

struct short_text text_of_shard(struct shard shard) {
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%u/%u", shard.number, shard.count);
    return text;
}

/* Rendezvous hashing: each shard draws a number for the service, and the highest wins. */
struct shard shard_of(const char *service, unsigned count) {
    struct shard owner = {1, count};
    uint64_t highest = 0;
    for (unsigned number = 1; number <= count; number++) {
        uint64_t key[] = {htole64(hash64(service, strlen(service), 0)), htole64(number)};
        uint64_t drawn = hash64(key, sizeof key, 0);
        if (drawn > highest) {
            highest = drawn;
            owner.number = number;
        }
    }
    return owner;
}

const char *standing_name(enum standing standing) {
    return standing == STANDING_CURRENT ? "current" : standing == STANDING_BEHIND ? "behind" : "cut_off";
}

enum standing standing_named(const char *name) {
    enum standing standing = STANDING_CURRENT;
    while (standing > STANDING_CUT_OFF && strcmp(name, standing_name(standing)) != 0)
        standing--;
    return standing;
}

const char *standing_lag(enum standing standing) {
    static const char *const sentences[] = {
        [STANDING_CUT_OFF] = "the aggregator cannot read the stream, so recent profiles may be missing",
        [STANDING_BEHIND] = "the aggregator is still catching up, so recent profiles may be missing",
        [STANDING_CURRENT] = NULL,
    };
    return sentences[standing];
}
