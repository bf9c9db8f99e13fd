/* Separable resampling with a triangle filter that widens with the reduction, one output row at a time.
 *
 * Every sum runs in a fixed order and vectors only run across pixels, so SSE and AVX2 give the same bits.
 */
#ifndef TFSHARD_RESAMPLE_H
#define TFSHARD_RESAMPLE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* A JPEG is decoded at less than twice the size that is wanted, which takes no more taps than this. */
enum { FEW_TAPS = 4 };

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

/* One side of the job: `start` to `start + length` of `source` pixels becomes `target` pixels. */
typedef struct {
    ptrdiff_t source, target;
    double start, length;
} Side;

/* For each target pixel, its run of source pixels (empty outside the source) and their weights. */
typedef struct {
    ptrdiff_t *first, *count, stride, low, high, most;
    float *weights;
} Taps;

static int make_taps(Taps *taps, Side side) {
    double step = side.length / side.target, reach = step > 1 ? step : 1;
    taps->stride = (ptrdiff_t)fmin(2 * ceil(reach) + 1, side.source);
    taps->first = calloc(2 * side.target, sizeof(ptrdiff_t));
    taps->weights = calloc(side.target, taps->stride * sizeof(float));
    if (!taps->first || !taps->weights) return 0;
    taps->count = taps->first + side.target;
    taps->low = side.source;
    taps->high = 0;
    for (ptrdiff_t at = 0; at < side.target; at++) {
        double centre = side.start + (at + 0.5) * step, total = 0;
        if (!(centre >= 0 && centre < side.source)) continue;
        ptrdiff_t first = (ptrdiff_t)fmax(floor(centre - reach + 0.5), 0);
        ptrdiff_t end = (ptrdiff_t)fmin(fmin(ceil(centre + reach - 0.5), side.source), first + taps->stride);
        float *weights = taps->weights + at * taps->stride;
        for (ptrdiff_t tap = first; tap < end; tap++)
            total += weights[tap - first] = (float)(1 - fabs(tap + 0.5 - centre) / reach);
        for (ptrdiff_t tap = first; tap < end; tap++) weights[tap - first] /= total;
        taps->first[at] = first;
        taps->count[at] = end - first;
        if (end - first > taps->most) taps->most = end - first;
        if (first < taps->low) taps->low = first;
        if (end > taps->high) taps->high = end;
    }
    return 1;
}

/* Four channels at a time. Surplus lanes spill into the next pixel, which is written afterwards.
 * With `taps`, every pixel takes that many, the last of which may weigh nothing. */
INLINE void blend_columns(const float *row, float *out, const Taps *across, ptrdiff_t width, ptrdiff_t channels,
                          ptrdiff_t taps) {
    const ptrdiff_t *first = across->first, *counts = across->count, stride = across->stride;
    const float *weights = across->weights;
    for (ptrdiff_t x = 0; x < width; x++, weights += stride) {
        const float *from = row + first[x] * channels;
        ptrdiff_t count = taps ? taps : counts[x];
        for (ptrdiff_t channel = 0; channel < channels; channel += 4) {
            quad sum = {0, 0, 0, 0};
            if (taps) sum = weights[0] * *(const quad *)(from + channel);
            for (ptrdiff_t tap = taps > 0; tap < count; tap++)
                sum += weights[tap] * *(const quad *)(from + tap * channels + channel);
            *(quad *)(out + x * channels + channel) = sum;
        }
    }
}

/* A fixed count of taps unrolls. Only for whole numbers, among which no infinity can meet a weight of zero. */
INLINE void blend_integers(const float *row, float *out, const Taps *across, ptrdiff_t width, ptrdiff_t channels) {
    switch (across->most) {
    case 2: blend_columns(row, out, across, width, channels, 2); break;
    case 3: blend_columns(row, out, across, width, channels, 3); break;
    case FEW_TAPS: blend_columns(row, out, across, width, channels, FEW_TAPS); break;
    default: blend_columns(row, out, across, width, channels, 0);
    }
}

#define DEFINE_ROWS(NAME, TYPE, ROUNDED)                                                                  \
    INLINE void NAME(const TYPE *source, TYPE *target, Side x, Side y, ptrdiff_t channels,                \
                     const Taps *across, const Taps *down, float *restrict row, float *restrict out) {    \
        ptrdiff_t low = across->low * channels, high = across->high * channels;                           \
        ptrdiff_t pitch = x.source * channels, values = x.target * channels;                              \
        for (ptrdiff_t line = 0; line < y.target; line++) {                                               \
            TYPE *restrict to = target + line * values;                                                   \
            const TYPE *restrict from = source + down->first[line] * pitch;                               \
            const float *weights = down->weights + line * down->stride;                                   \
            ptrdiff_t count = down->count[line], tap = count & 1;                                         \
            if (tap)                                                                                      \
                for (ptrdiff_t at = low; at < high; at++) row[at] = weights[0] * from[at];                \
            else                                                                                          \
                for (ptrdiff_t at = low; at < high; at++) row[at] = 0;                                    \
            for (; tap < count; tap += 2) {                                                               \
                const TYPE *restrict upper = from + tap * pitch, *restrict lower = upper + pitch;         \
                float first = weights[tap], second = weights[tap + 1];                                    \
                for (ptrdiff_t at = low; at < high; at++) row[at] += first * upper[at] + second * lower[at]; \
            }                                                                                             \
            if (sizeof(TYPE) < 4 && channels == 3)                                                        \
                blend_integers(row, out, across, x.target, 3);                                            \
            else if (sizeof(TYPE) < 4 && channels == 1)                                                   \
                blend_integers(row, out, across, x.target, 1);                                            \
            else                                                                                          \
                blend_columns(row, out, across, x.target, channels, 0);                                   \
            for (ptrdiff_t at = 0; at < values; at++) to[at] = ROUNDED;                                   \
        }                                                                                                 \
    }

/* The weights are positive and add up to one, so nothing needs clamping. */
DEFINE_ROWS(rows_uint8, uint8_t, (uint8_t)(int32_t)(out[at] + 0.5f))
DEFINE_ROWS(rows_uint16, uint16_t, (uint16_t)(int32_t)(out[at] < 65535 ? out[at] + 0.5f : 65535))
DEFINE_ROWS(rows_float32, float, out[at])

#define ROWS_PARAMETERS                                                                               \
    const void *source, void *target, int item, Side x, Side y, ptrdiff_t channels, const Taps *across, \
        const Taps *down, float *row, float *out
#define ROWS_BODY                                                                    \
    if (item == 1) rows_uint8(source, target, x, y, channels, across, down, row, out);  \
    if (item == 2) rows_uint16(source, target, x, y, channels, across, down, row, out); \
    if (item == 4) rows_float32(source, target, x, y, channels, across, down, row, out);

static void rows_portable(ROWS_PARAMETERS) { ROWS_BODY }

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void rows_avx2(ROWS_PARAMETERS) { ROWS_BODY }
#define ROWS(portable) (!(portable) && __builtin_cpu_supports("avx2") ? rows_avx2 : rows_portable)
#else
#define ROWS(portable) rows_portable
#endif

/* `item` is the size of a value: uint8, uint16 or float32. Returns 0 when memory runs out. */
static int resample_pixels(const void *source, void *target, int item, Side x, Side y, ptrdiff_t channels,
                           int portable) {
    Taps across = {0}, down = {0};
    float *row = calloc((x.source + FEW_TAPS) * channels + 4, sizeof(float));
    float *out = calloc(x.target * channels + 4, sizeof(float));
    int ready = row && out && make_taps(&across, x) && make_taps(&down, y);
    if (ready) ROWS(portable)(source, target, item, x, y, channels, &across, &down, row, out);
    free(across.first);
    free(across.weights);
    free(down.first);
    free(down.weights);
    free(row);
    free(out);
    return ready;
}

#endif
