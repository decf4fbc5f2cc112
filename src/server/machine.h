/* machine.h: what the process may use, and how it gets on with the allocator. */
#pragma once

#include "base/base.h"

uint64_t machine_memory(void);     /* The machine's, or its control group's limit if that is lower. */
uint64_t machine_file_limit(void); /* How many files may be open. */
void machine_raise_file_limit(void);

/* Buffers come and go every turn, so freed memory is kept for reuse while there is traffic, and returned after. */
void machine_keep_freed_memory(void);
void machine_return_freed_memory(void);
