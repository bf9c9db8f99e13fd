/* Pixels at a quarter or an eighth of the size, from the first few coefficients of each block. */
#ifndef TFSHARD_JPEG_PIXELS_H
#define TFSHARD_JPEG_PIXELS_H

#include "jpeg_tables.h"

#define INLINE static inline __attribute__((always_inline))

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

/* The pixels so far, and the row of MCUs in hand. */
typedef struct {
    uint8_t *pixels;
    size_t width, height, column, top, pitch;
    unsigned side;  /* what becomes of 8 pixels: 1 or 2 */
    float *planes;  /* 3 components of 4 rows of `pitch` */
} Canvas;

/* Where in the stream a block keeps each of its lowest frequencies, down and across. */
static const uint8_t ZIGZAG[4][4] = {{0, 1, 5, 6}, {2, 4, 7, 13}, {3, 8, 12, 17}, {9, 11, 18, 24}};

/* For 1, 2 and 4 pixels a side: what each frequency adds to each pixel. */
static const float WAVES[3][4][4] = {
    {{.35355339f}},
    {{.35355339f, .35355339f}, {.35355339f, -.35355339f}},
    {{.35355339f, .35355339f, .35355339f, .35355339f},
     {.46193977f, .19134172f, -.19134172f, -.46193977f},
     {.35355339f, -.35355339f, -.35355339f, .35355339f},
     {.19134172f, -.46193977f, .46193977f, -.19134172f}}};

/* The inverse DCT. Surplus lanes spill to the right, which is written afterwards. */
INLINE void paint(const int16_t *values, const uint8_t *quantiser, unsigned wide, unsigned high, float *to,
                  size_t pitch) {
    quad rows[4];
    for (unsigned v = 0; v < high; v++) {
        rows[v] = (float)(values[ZIGZAG[v][0]] * quantiser[ZIGZAG[v][0]]) * *(const quad *)WAVES[wide / 2][0];
        for (unsigned u = 1; u < wide; u++)
            rows[v] += (float)(values[ZIGZAG[v][u]] * quantiser[ZIGZAG[v][u]]) * *(const quad *)WAVES[wide / 2][u];
    }
    for (unsigned y = 0; y < high; y++) {
        quad sum = WAVES[high / 2][0][y] * rows[0];
        for (unsigned v = 1; v < high; v++) sum += WAVES[high / 2][v][y] * rows[v];
        *(quad *)(to + y * pitch) = sum;
    }
}

INLINE void paint_any(const int16_t *values, const uint8_t *quantiser, unsigned wide, unsigned high, float *to,
                      size_t pitch) {
#define SIZE(WIDE, HIGH) \
    if (wide == WIDE && high == HIGH) paint(values, quantiser, WIDE, HIGH, to, pitch); else
    SIZE(2, 2) SIZE(4, 4) SIZE(4, 2) SIZE(1, 1) SIZE(2, 1) paint(values, quantiser, wide, high, to, pitch);
#undef SIZE
}

INLINE uint8_t level(float value) {
    int32_t whole = (int32_t)(value + 128.5f);
    return whole < 0 ? 0 : whole > 255 ? 255 : whole;
}

/* Turns a finished row of MCUs into grey or RGB. */
INLINE void emit_rows(Canvas *canvas, unsigned rows, unsigned components) {
    size_t width = canvas->width;
    for (unsigned row = 0; row < rows && canvas->top < canvas->height; row++) {
        const float *restrict y = canvas->planes + row * canvas->pitch;
        const float *restrict cb = y + 4 * canvas->pitch, *restrict cr = cb + 4 * canvas->pitch;
        uint8_t *restrict to = canvas->pixels + canvas->top++ * width * components;
        if (components == 1)
            for (size_t x = 0; x < width; x++) to[x] = level(y[x]);
        else
            for (size_t x = 0; x < width; x++) {
                to[3 * x] = level(y[x] + 1.402f * cr[x]);
                to[3 * x + 1] = level(y[x] - .344136f * cb[x] - .714136f * cr[x]);
                to[3 * x + 2] = level(y[x] + 1.772f * cb[x]);
            }
    }
    canvas->column = 0;
}

#endif
