#include "lib/profile/guid.h"

#include "lib/base/cursor.h"
#include "lib/base/vec.h"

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

static size_t without_ending(const char *name, size_t len, const char *ending) {
    size_t ending_len = strlen(ending);
    return len > ending_len && memcmp(name + len - ending_len, ending, ending_len) == 0 ? len - ending_len : len;
}

static const char *const pieces[] = {".resume", ".destroy", ".cleanup", ".noalloc"};

bool guid_is_coroutine_piece(const char *name) {
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        if (strstr(name + guid_source_len(name), pieces[i]))
            return true;
    return false;
}

size_t guid_source_len(const char *name) {
    static const char *const numbered[] = {".llvm.", ".part.", ".memprof.", ".specialized."};
    size_t len = strlen(name), before;
    do {
        before = len;
        for (size_t i = 0; i < COUNT_OF(numbered); i++)
            len = without_suffix(name, len, numbered[i]);
        for (size_t i = 0; i < COUNT_OF(pieces); i++)
            len = without_ending(name, len, pieces[i]);
    } while (len < before);
    return len;
}

uint64_t guid_of_source(const char *name) {
    return digest_start(name, guid_source_len(name));
}
