/* libnats can read a .creds file itself, but not one with CRLF. */
#include "daemon/cluster/nats/credentials.h"

#include "lib/base/file.h"
#include "lib/base/list_file.h"
#include "lib/base/text.h"
#include "lib/base/vec.h"

#define JWT_HEADING "BEGIN NATS USER JWT"
#define SEED_HEADING "BEGIN USER NKEY SEED"

void credentials_deinit(struct credentials *credentials) {
    free(credentials->jwt);
    free(credentials->seed);
    free(credentials->secret);
}

struct credentials_reader {
    struct credentials *out;
    bool is_creds;
    char **next; /* what the next line is */
};

static bool take_line(void *context, char *line, struct err *err) {
    struct credentials_reader *reader = context;
    if (reader->next && (*reader->next || !text_is_plain(line)))
        return err_set(err, ERR_USAGE, "expected a .creds file, or one line of UTF-8: USER:PASSWORD or a token");
    if (reader->next && !(*reader->next = strdup(line)))
        return err_nomem(err);
    if (reader->is_creds)
        reader->next = strstr(line, JWT_HEADING)    ? &reader->out->jwt
                       : strstr(line, SEED_HEADING) ? &reader->out->seed
                                                    : NULL;
    return true;
}

static bool read_lines(struct bytes text, struct credentials *out, struct err *err) {
    bool is_creds = text.len && memmem(text.data, text.len, JWT_HEADING, strlen(JWT_HEADING));
    if (!list_parse(text, take_line, &(struct credentials_reader){out, is_creds, is_creds ? NULL : &out->secret}, err))
        return false;
    if (is_creds)
        return (out->jwt && out->seed) || err_set(err, ERR_USAGE, "the .creds file lacks the user's JWT or seed");
    return out->secret || err_set(err, ERR_USAGE, "there is no token or password");
}

static natsStatus give_jwt(char **jwt, char **problem, void *context) {
    (void)problem;
    *jwt = strdup(((struct credentials *)context)->jwt);
    return *jwt ? NATS_OK : NATS_NO_MEMORY;
}

static natsStatus sign(char **problem, unsigned char **signature, int *len, const char *nonce, void *context) {
    (void)problem;
    return nats_Sign(((struct credentials *)context)->seed, nonce, signature, len);
}

static bool set_options(struct credentials *credentials, natsOptions *options, struct err *err) {
    char *secret = credentials->secret;
    if (!secret)
        return natsOptions_SetUserCredentialsCallbacks(options, give_jwt, credentials, sign, credentials) == NATS_OK ||
               err_nomem(err);
    /* libnats puts them into JSON as they are. */
    if (strpbrk(secret, "\"\\"))
        return err_set(err, ERR_USAGE, "libnats cannot send a quotation mark or a backslash");
    char *colon = strchr(secret, ':');
    if (colon)
        *colon = '\0';
    natsStatus status = colon ? natsOptions_SetUserInfo(options, text_trim(secret), text_trim(colon + 1))
                              : natsOptions_SetToken(options, secret);
    return status == NATS_OK || err_nomem(err);
}

bool credentials_apply(const char *path, struct credentials *out, natsOptions *options, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    return file_load(path, &content, err) &&
           ((read_lines(content.bytes, out, err) && set_options(out, options, err)) || err_prefix(err, "%s", path));
}
