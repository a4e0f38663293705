#include <stdint.h>

typedef struct {
    const double *data;
    int64_t len;
} vec_f64;

/* The polynomial's value at x. Its coefficients start with the highest power's. */
void polynomial(const vec_f64 *coefficients, const double *x, double *result) {
    *result = 0;
    for (int64_t i = 0; i < coefficients->len; i++) {
        *result = *result * *x + coefficients->data[i];
    }
}
