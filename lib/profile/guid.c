#include "lib/profile/guid.h"

#include "lib/base/cursor.h"

#include <md5.h>

static uint64_t digest_start(const char *name, size_t len) {
    MD5_CTX md5;
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5Init(&md5);
    MD5Update(&md5, (const uint8_t *)name, len);
    MD5Final(digest, &md5);
    return load_u64le(digest);
}

uint64_t guid_of(const char *name) {
    return digest_start(name, strlen(name));
}

/* The name's length without the suffix, if the suffix holds the name's last dot. */
static size_t without_suffix(const char *name, size_t len, const char *suffix) {
    const char *dot = memrchr(name, '.', len);
    size_t end = dot ? (size_t)(dot - name) + 1 : 0;
    size_t suffix_len = strlen(suffix);
    return end >= suffix_len && memcmp(name + end - suffix_len, suffix, suffix_len) == 0 ? end - suffix_len : len;
}

uint64_t guid_of_canonical(const char *name) {
    return digest_start(name, without_suffix(name, without_suffix(name, strlen(name), ".llvm."), ".part."));
}
