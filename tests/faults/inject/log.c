/* Thousands of lines on the failures that were asked for would bury a test's own message. */
#include <stddef.h>

void drop_log_line(int level, const char *const *words, size_t count) __asm__("__wrap_log_write");

void drop_log_line(int level, const char *const *words, size_t count) {
    (void)level, (void)words, (void)count;
}
