/* What both ends of the HTTP API agree on. See docs/http.md. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/json.h"
#include "lib/base/params.h"
#include "proto/memprofd.pb-c.h"

#define HTTP_API_PREFIX "/api/v1/"
#define HTTP_DUMPS_PATH HTTP_API_PREFIX "upload/dumps"
#define HTTP_SYMBOLS_PATH HTTP_API_PREFIX "upload/symbols"

/* A request body that is the socket protocol's Upload message after its length, and then the file. */
#define HTTP_UPLOAD_TYPE "application/vnd.memprofd.upload"
/* A response body that is a query's file and then its JSON answer; the header says where the file ends. */
#define HTTP_FILE_AND_ANSWER_TYPE "application/vnd.memprofd.file-and-answer"
#define HTTP_FILE_SIZE_HEADER "Memprofd-File-Size"
#define HTTP_FORM_TYPE "application/x-www-form-urlencoded"

/* Whether the text has only the characters that a bearer token may have, and at least one. */
bool http_is_token(const char *text);

/* Appends the text with everything but letters, digits and "-._~" as %XX. */
void http_append_escaped(struct buf *out, const char *text);
/* Appends "name=value&name=value". */
void http_append_form(struct buf *out, const struct params *params);
/* Adds the parameters of a URL's query or of a form. A name without a value is a switch. */
bool http_read_form(struct bytes form, struct params *params, struct err *err);

/* The "error" member of an answer. */
json_t *json_of_error(const struct err *err);
/* Fills *err from it and returns false. */
bool http_read_error(const json_t *error, struct err *err);

/* An item of an answer's "receipts". */
json_t *json_of_receipt(const Memprofd__Receipt *receipt);
typedef void http_receipt_fn(void *context, const Memprofd__Receipt *receipt);
/* Calls `visit` with the item as a message, which lasts for that call. */
bool http_read_receipt(const json_t *item, http_receipt_fn *visit, void *context, struct err *err);
