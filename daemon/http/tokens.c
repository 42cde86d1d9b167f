#include "daemon/http/tokens.h"

#include "lib/base/file.h"
#include "lib/base/list_file.h"
#include "lib/base/text.h"
#include "lib/commands/common/query.h"
#include "lib/wire/http.h"

#define SEPARATORS " \t,"

void tokens_deinit(struct tokens *tokens) {
    vec_deinit(&tokens->items);
}

const char *tokens_right_name(unsigned right) {
    if (right == RIGHT_SEND)
        return "send";
    return right == RIGHT_READ ? "read" : "admin";
}

static struct token token_of(const char *text) {
    struct token token = {0};
    SHA2_CTX hash;
    SHA256Init(&hash);
    SHA256Update(&hash, (const uint8_t *)text, strlen(text));
    SHA256Final(token.digest, &hash);
    return token;
}

unsigned tokens_rights(const struct tokens *tokens, const char *token) {
    struct token wanted = token_of(token);
    for (size_t i = 0; i < tokens->items.len; i++)
        if (memcmp(tokens->items.at[i].digest, wanted.digest, sizeof wanted.digest) == 0)
            return tokens->items.at[i].rights;
    return 0;
}

static unsigned right_named(const char *name) {
    for (unsigned right = RIGHT_SEND; right <= RIGHT_ADMIN; right <<= 1)
        if (strcasecmp(name, tokens_right_name(right)) == 0)
            return right;
    return 0;
}

static bool add_token(void *context, char *words, struct err *err) {
    struct tokens *tokens = context;
    char *rest = NULL;
    const char *secret = strtok_r(words, SEPARATORS, &rest);
    if (!secret)
        return true;
    if (!text_check_spaces(secret, err))
        return false;
    if (!http_is_token(secret))
        return err_set(err, ERR_MALFORMED, "a token may hold only letters, digits and -._~+/=");
    if (tokens_rights(tokens, secret))
        return err_set(err, ERR_MALFORMED, "this token is on an earlier line too");
    struct token token = token_of(secret);
    for (const char *word; (word = strtok_r(NULL, SEPARATORS, &rest)) && *word != '#';) {
        if (!text_check_spaces(word, err))
            return false;
        if (!right_named(word))
            return err_set(err, ERR_MALFORMED, "only the rights send, read and admin may follow the token");
        token.rights |= right_named(word);
    }
    if (!token.rights)
        return err_set(err, ERR_MALFORMED, "the token needs its rights after it: any of send, read and admin");
    return vec_push(&tokens->items, token) || err_nomem(err);
}

bool tokens_parse(struct bytes text, struct tokens *out, struct err *err) {
    if (!list_parse(text, add_token, out, err))
        return false;
    return out->items.len > 0 ||
           err_set(err, ERR_MALFORMED, "there is no token; write lines such as \"TOKEN send,read\"");
}

bool tokens_load(const char *path, struct tokens *out, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    if (!file_load(path, &content, err))
        return err_prefix(err, "--token-file");
    return tokens_parse(content.bytes, out, err) || err_prefix(err, "%s", path);
}
