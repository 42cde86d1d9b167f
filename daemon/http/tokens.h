/* The bearer tokens of token-file: on each line a token and its rights. A zeroed set is empty. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/vec.h"

#include <sha2.h>

/* Only a digest is kept and compared, so the time of a comparison tells nothing about the token. */
struct token {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    unsigned rights; /* a sum of enum right */
};

struct tokens {
    VEC(struct token) items;
};

void tokens_deinit(struct tokens *tokens);
/* *out starts zeroed, and the caller ends it even after a failure. Errors name the line and never quote it. */
bool tokens_parse(struct bytes text, struct tokens *out, struct err *err);
bool tokens_load(const char *path, struct tokens *out, struct err *err);
/* 0 for an unknown token. */
unsigned tokens_rights(const struct tokens *tokens, const char *token);
/* "send", "read" or "admin", for one enum right. */
const char *tokens_right_name(unsigned right);
