/* What the library's constructor asks of the hooks. Until then they work, more slowly. */
#pragma once

void hooks_new_resolve(void);
void hooks_jemalloc_resolve(void);
void hooks_mmap_resolve(void);
void hooks_sandbox_resolve(void);
