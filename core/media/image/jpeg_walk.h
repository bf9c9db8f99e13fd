/* Walks every Huffman code of a baseline JPEG, and works out only the few values that a small picture needs.
 *
 * It only ever vouches for a file: every block is there, with not a byte to spare. Whatever else it meets,
 * sound or not, is for libjpeg to judge.
 */
#ifndef TFSHARD_JPEG_WALK_H
#define TFSHARD_JPEG_WALK_H

#include "jpeg_pixels.h"

enum { PADDING = 512 }; /* more than one block can read */

typedef struct {
    const uint8_t *at;
    uint64_t bits;
    unsigned count;
} Bits;

INLINE void refill(Bits *in) {
    uint64_t next;
    memcpy(&next, in->at, 8);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    next = __builtin_bswap64(next);
#endif
    in->bits |= next >> in->count;
    in->at += (63 - in->count) >> 3;
    in->count |= 56;
}

/* The look-up need not wait for the refill: no stride leaves fewer bits than a window. */
INLINE unsigned window_of(Bits *in) {
    unsigned window = in->bits >> (64 - WINDOW);
    refill(in);
    return window;
}

INLINE Stride one_code(const Table *table, unsigned window, const Bits *in, int ac) {
    Stride stride = table->one[window];
    return __builtin_expect(!stride.bits, 0) ? long_stride(table, in->bits >> 48, ac) : stride;
}

/* Passes over a stride, and gives its value if it is a single code. */
INLINE int take(Bits *in, Stride stride) {
    int value = (in->bits >> (64 - stride.bits)) & stride.mask;
    in->bits <<= stride.bits, in->count -= stride.bits;
    return value - (stride.mask & -(value <= stride.mask >> 1));
}

/* Reads a block, and keeps its coefficients up to `last`. The first is the change since the block before. */
INLINE int read_block(Bits *in, const Table *dc, const Table *ac, unsigned last, int16_t *values) {
    Stride stride = one_code(dc, window_of(in), in, 0);
    if (stride.advance == INVALID) return 0;
    values[0] = take(in, stride);
    unsigned coefficient = 1;
    while (coefficient <= last) {
        stride = one_code(ac, window_of(in), in, 1);
        coefficient += stride.advance;
        values[coefficient - 1] = take(in, stride);
    }
    for (; coefficient < 64; coefficient += stride.advance) {
        unsigned window = window_of(in);
        stride = ac->several[window];
        /* Codes after a block's last coefficient are the next block's. */
        if (__builtin_expect(coefficient + (stride.advance & 127) > 63, 0)) {
            stride = one_code(ac, window, in, 1);
            if (stride.advance != END_OF_BLOCK && coefficient + stride.advance > 64) return 0;
        }
        take(in, stride);
    }
    return coefficient < INVALID;
}

/* Whether exactly `mcus` fill `length` bytes, which are followed by PADDING. `canvas` may be NULL. */
INLINE int walk(const Jpeg *jpeg, const uint8_t *start, size_t length, size_t mcus, Canvas *canvas) {
    Bits in = {start, 0, 0};
    int16_t values[32 + INVALID], before[3] = {0};
    unsigned side = canvas ? canvas->side : 0, mcu_wide = side * jpeg->across, mcu_high = side * jpeg->down;
    refill(&in);
    while (mcus--) {
        for (unsigned at = 0; at < jpeg->blocks; at++) {
            unsigned component = jpeg->block[at].component;
            unsigned wide = component ? mcu_wide : side, high = component ? mcu_high : side;
            if (in.at > start + length + 8) return 0;
            if (canvas) memset(values, 0, 32 * sizeof *values);
            unsigned last = canvas ? ZIGZAG[high - 1][wide - 1] : 0;
            if (!read_block(&in, jpeg->block[at].dc, jpeg->block[at].ac, last, values)) return 0;
            if (!canvas) continue;
            values[0] = before[component] += values[0];
            float *to = canvas->planes + (4 * component + jpeg->block[at].y * side) * canvas->pitch;
            to += canvas->column * mcu_wide + jpeg->block[at].x * side;
            paint_any(values, jpeg->block[at].quantiser, wide, high, to, canvas->pitch);
        }
        if (canvas && ++canvas->column == jpeg->columns) emit_rows(canvas, mcu_high, jpeg->components);
    }
    return ((size_t)(in.at - start) * 8 - in.count + 7) / 8 == length;
}

#define WALK_PARAMETERS const Jpeg *jpeg, const uint8_t *start, size_t length, size_t mcus, Canvas *canvas
#define WALK_BODY return canvas ? walk(jpeg, start, length, mcus, canvas) : walk(jpeg, start, length, mcus, NULL);

static int walk_portable(WALK_PARAMETERS) { WALK_BODY }

/* Without fused multiplication, so both give the same bits. */
#if defined(__x86_64__)
__attribute__((target("avx2,bmi2"))) static int walk_avx2(WALK_PARAMETERS) { WALK_BODY }
#define WALK(portable) \
    (!(portable) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") ? walk_avx2 : walk_portable)
#else
#define WALK(portable) walk_portable
#endif

static int read_scan(const Jpeg *jpeg, const uint8_t *at, const uint8_t *end, uint8_t *plain, Canvas *canvas,
                     int portable) {
    size_t left = jpeg->mcus;
    for (unsigned restart = 0;; restart++) {
        size_t length = 0, mcus = jpeg->interval && jpeg->interval < left ? jpeg->interval : left;
        unsigned marker;
        do { /* 0xff in the data is followed by a zero */
            const uint8_t *mark = memchr(at, 0xff, end - at);
            if (!mark || end - mark < 2) return 0;
            marker = mark[1];
            memcpy(plain + length, at, mark - at + 1);
            length += mark - at + !marker;
            at = mark + 2;
        } while (!marker);
        memset(plain + length, 0, PADDING);
        if (!WALK(portable)(jpeg, plain, length, mcus, canvas)) return 0;
        if (!(left -= mcus)) return marker == 0xd9;
        if (marker != 0xd0 + restart % 8) return 0;
    }
}

/* Whether the file is flawless. With `pixels` it also fills them, at `side` eighths of its size. */
static int jpeg_walk(const uint8_t *data, size_t size, uint8_t *pixels, size_t width, size_t height,
                     unsigned channels, unsigned side, int portable) {
    Jpeg *jpeg = calloc(1, sizeof(Jpeg));
    Canvas canvas = {pixels, width, height, 0, 0, width + 8, side, calloc(12 * (width + 8), sizeof(float))};
    uint8_t *plain = malloc(size + PADDING);
    const uint8_t *scan = jpeg && plain && canvas.planes ? read_headers(jpeg, data, data + size) : NULL;
    int fits = scan && (!pixels || ((side == 1 || side == 2) && channels == jpeg->components &&
                                    (channels == 1 || !jpeg->not_ycbcr) && width == (jpeg->width * side + 7) / 8 &&
                                    height == (jpeg->height * side + 7) / 8));
    int flawless = fits && read_scan(jpeg, scan, data + size, plain, pixels ? &canvas : NULL, portable);
    free(jpeg);
    free(canvas.planes);
    free(plain);
    return flawless;
}

/* Whether the file is flawless, and has no EXIF block that might turn it. Gives its height, width and channels. */
static int jpeg_plain(const uint8_t *data, size_t size, int64_t *sizes) {
    Jpeg jpeg = {0};
    const uint8_t *scan = read_headers(&jpeg, data, data + size);
    uint8_t *plain = scan && !jpeg.has_exif ? malloc(size + PADDING) : NULL;
    int flawless = plain && read_scan(&jpeg, scan, data + size, plain, NULL, 0);
    sizes[0] = jpeg.height, sizes[1] = jpeg.width, sizes[2] = jpeg.components;
    free(plain);
    return flawless;
}

#endif
