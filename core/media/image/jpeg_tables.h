/* The headers of a plain baseline JPEG: one scan, 8 bits, and grey or one of the four usual samplings. */
#ifndef TFSHARD_JPEG_TABLES_H
#define TFSHARD_JPEG_TABLES_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW = 11,        /* the bits that one look-up sees */
    END_OF_BLOCK = 128, /* as an advance, it leaves the block */
    INVALID = 255
};

/* What some codes and their values take of the stream, and how many coefficients they stand for. */
typedef struct {
    uint8_t bits, advance;
    uint16_t mask; /* of the value's bits, for a single code */
} Stride;

typedef struct {
    size_t source_size; /* of the bytes that it was built from; 0 while it is not whole */
    uint8_t source[16 + 256];
    uint32_t limit[17]; /* the 16-bit codes below it have this length or less */
    int32_t offset[17];
    Stride one[1 << WINDOW], several[1 << WINDOW];
} Table;

/* Building the tables takes longer than walking a small picture, and most files have the same ones. */
static __thread Table TABLES[2][2];

typedef struct {
    const Table *tables[2][2]; /* DC and AC; NULL until this file defines one */
    const uint8_t *frame, *quantisers[4];
    unsigned components, interval, width, height;
    int not_ycbcr, has_exif;
    unsigned across, down, blocks; /* an MCU's blocks: the first component's on each side, and all of them */
    struct {
        const Table *dc, *ac;
        const uint8_t *quantiser;
        unsigned component, x, y;
    } block[6];
    size_t columns, mcus;
} Jpeg;

static inline unsigned be16(const uint8_t *at) { return at[0] << 8 | at[1]; }

static inline Stride stride_of(unsigned length, unsigned symbol, int ac) {
    unsigned size = ac ? symbol & 15 : symbol, run = symbol >> 4;
    if (size > (ac ? 10u : 11u) || (ac && !size && run % 15)) return (Stride){1, INVALID, 0};
    return (Stride){length + size, !ac ? 1 : size || run ? run + 1 : END_OF_BLOCK, (1 << size) - 1};
}

static inline Stride long_stride(const Table *table, unsigned code, int ac) {
    for (unsigned length = WINDOW + 1; length <= 16; length++)
        if (code < table->limit[length])
            return stride_of(length, table->source[16 + table->offset[length] + (code >> (16 - length))], ac);
    return (Stride){1, INVALID, 0};
}

/* Returns the bytes that the table takes, or 0. */
static size_t read_table(Table *table, const uint8_t *at, size_t room, int ac) {
    unsigned total = 0, code = 0, symbol = 0;
    if (room < 16) return 0;
    for (int i = 0; i < 16; i++) total += at[i];
    if (total > 256 || room < 16 + total) return 0;
    if (table->source_size == 16 + total && !memcmp(table->source, at, 16 + total)) return 16 + total;
    uint8_t lengths[1 << WINDOW] = {0};
    table->source_size = 0;
    memcpy(table->source, at, 16 + total);
    memset(table->one, 0, sizeof table->one);
    for (unsigned length = 1; length <= 16; length++, code <<= 1) {
        if (code + at[length - 1] >= 1u << length) return 0;
        table->offset[length] = (int32_t)symbol - (int32_t)code;
        for (unsigned left = at[length - 1]; left; left--, code++, symbol++) {
            if (!ac && at[16 + symbol] > 11) return 0;
            if (length > WINDOW) continue;
            Stride stride = stride_of(length, at[16 + symbol], ac);
            for (unsigned i = code << (WINDOW - length); i < (code + 1) << (WINDOW - length); i++)
                table->one[i] = stride, lengths[i] = length;
        }
        table->limit[length] = code << (16 - length);
    }
    /* A code counts if it ends inside the window. Its value need not, as nobody looks at that. */
    for (unsigned window = 0; ac && window < 1 << WINDOW; window++) {
        unsigned bits = 0, advance = 0;
        while (bits < WINDOW && advance < 40) {
            unsigned rest = window << bits & ((1 << WINDOW) - 1);
            if (!lengths[rest] || bits + lengths[rest] > WINDOW || table->one[rest].advance == INVALID) break;
            bits += table->one[rest].bits;
            advance += table->one[rest].advance;
        }
        table->several[window] = (Stride){bits, bits ? advance : INVALID, 0};
    }
    return table->source_size = 16 + total;
}

static int read_scan_header(Jpeg *jpeg, const uint8_t *at, size_t length) {
    unsigned count = jpeg->components;
    if (!count || length != 4 + 2 * count || at[0] != count || memcmp(at + length - 3, "\0\x3f\0", 3)) return 0;
    unsigned height = be16(jpeg->frame + 1), width = be16(jpeg->frame + 3), across = 1, down = 1;
    if (!height || !width || height > 65500 || width > 65500) return 0;
    for (unsigned i = 0; i < count; i++) {
        const uint8_t *component = jpeg->frame + 6 + 3 * i, *choice = at + 1 + 2 * i;
        unsigned h = component[1] >> 4, v = component[1] & 15, most = i ? 1 : 2;
        if (choice[0] != component[0] || (i && component[0] <= component[-3]) || choice[1] & 0xee) return 0;
        if (!h || !v || h > most || v > most || component[2] > 3 || !jpeg->quantisers[component[2]]) return 0;
        const Table *dc = jpeg->tables[0][choice[1] >> 4], *ac = jpeg->tables[1][choice[1] & 1];
        if (!dc || !ac) return 0;
        if (count == 1) h = v = 1;
        if (!i) across = h, down = v;
        jpeg->not_ycbcr |= count == 3 && component[0] != i + 1;
        for (unsigned at = 0; at < h * v; at++)
            jpeg->block[jpeg->blocks++] =
                (__typeof__(jpeg->block[0])){dc, ac, jpeg->quantisers[component[2]], i, at % h, at / h};
    }
    jpeg->width = width, jpeg->height = height, jpeg->across = across, jpeg->down = down;
    jpeg->columns = (width + 8 * across - 1) / (8 * across);
    jpeg->mcus = jpeg->columns * ((height + 8 * down - 1) / (8 * down));
    return 1;
}

static int read_segment(Jpeg *jpeg, unsigned marker, const uint8_t *at, size_t length) {
    size_t used;
    switch (marker) {
    case 0xc0:
        if (jpeg->frame || length < 6 || at[0] != 8 || (at[5] != 1 && at[5] != 3)) return 0;
        jpeg->frame = at, jpeg->components = at[5];
        return length == 6 + 3 * jpeg->components;
    case 0xc4:
        for (; length; at += 1 + used, length -= 1 + used) {
            if (at[0] & 0xee) return 0;
            Table *table = &TABLES[at[0] >> 4][at[0] & 1];
            if (!(used = read_table(table, at + 1, length - 1, at[0] >> 4))) return 0;
            jpeg->tables[at[0] >> 4][at[0] & 1] = table;
        }
        return 1;
    case 0xdb:
        for (; length >= 65 && at[0] < 4; at += 65, length -= 65) jpeg->quantisers[at[0]] = at + 1;
        return !length;
    case 0xdd:
        if (length == 2) jpeg->interval = be16(at);
        return length == 2;
    case 0xe1:
        jpeg->has_exif |= length >= 4 && !memcmp(at, "Exif", 4);
        return 1;
    case 0xee:
        jpeg->not_ycbcr |= length >= 12 && !memcmp(at, "Adobe", 5) && at[11] != 1;
        return 1;
    case 0xda:
        return read_scan_header(jpeg, at, length);
    }
    return (marker & 0xf0) == 0xe0 || marker == 0xfe;
}

/* Where the scan's data starts, or NULL for any other kind of file. `jpeg` must start as zeros. */
static const uint8_t *read_headers(Jpeg *jpeg, const uint8_t *at, const uint8_t *end) {
    if (end - at < 2 || be16(at) != 0xffd8) return NULL;
    for (at += 2; end - at >= 4 && at[0] == 0xff; at += 2 + be16(at + 2)) {
        size_t length = be16(at + 2);
        if (length < 2 || length > (size_t)(end - at - 2) || !read_segment(jpeg, at[1], at + 4, length - 2)) break;
        if (at[1] == 0xda) return at + 2 + length;
    }
    return NULL;
}

#endif
