/* bitwise.h: work on long rows of bits. */
#pragma once

#include "base/slice.h"

/* Those from BIT_DIFF to BIT_ANDOR set the first operand against the union of the others. These are on disk. */
enum bit_operation { BIT_AND, BIT_OR, BIT_XOR, BIT_NOT, BIT_DIFF, BIT_DIFF1, BIT_ANDOR, BIT_ONE, BIT_OPERATIONS };

/* Fills `len` bytes. Zeroes follow each operand's end. */
void bits_combine(enum bit_operation operation, const slice *operands, size_t count, char *to, size_t len);

uint64_t bits_count(slice bytes);             /* Those that are 1. */
size_t bytes_leading(slice bytes, char byte); /* How many at the start are `byte`. */
