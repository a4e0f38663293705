#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct { const int32_t *data; int64_t len; } vec_i32;
typedef struct { const char *data; int64_t len; } str;
typedef struct { bool flag; double weight; int16_t count; } padded;
typedef struct { const padded *data; int64_t len; } vec_padded;
typedef struct { int8_t tag; __int128 wide; } tagged;

void answer(int32_t *result) { *result = 42; }
void address(const vec_i32 *numbers, uint64_t *result) { *result = (uintptr_t)numbers->data; }
void tail(const vec_i32 *numbers, vec_i32 *result) { *result = (vec_i32){numbers->data + 1, numbers->len - 1}; }
void behead(const str *text, str *result) { *result = (str){text->data + 1, text->len - 1}; }
void last(const vec_padded *items, padded *result) { *result = items->data[items->len - 1]; }
void widen(const tagged *value, const int8_t *shift, __int128 *result) { *result = (value->wide << *shift) + value->tag; }
void null_vector(vec_i32 *result) { *result = (vec_i32){NULL, 1}; }
