/* JSON Lines of flat objects to typed Arrow buffers.
 *
 * It takes only a run in which every line is a strict object of known names and fitting single values. At anything
 * else it gives up, and the general reader says what is wrong or what must be widened.
 */
#ifndef TFSHARD_OBJECTS_H
#define TFSHARD_OBJECTS_H

#include "columns.h"

typedef struct {
    Column column;        /* `valid` and `values` start as zeros */
    const uint8_t *name;  /* with its closing quote, and padded with zeros to 8 bytes at least */
    int64_t name_size;
    int64_t seen;         /* one more than the last row that named it */
    int64_t ended;        /* how many rows have their end offset, if it is text */
} Field;

#define ONES 0x0101010101010101ull

static inline uint64_t word_at(const uint8_t *p) {
    uint64_t word;
    memcpy(&word, p, 8);
    return word;
}

static inline const uint8_t *past_spaces(const uint8_t *p, const uint8_t *end) {
    while (p < end && (*p == ' ' || *p == '\t')) p++;
    return p;
}

/* The first quote, backslash or control character, or `end`. */
static inline const uint8_t *next_special(const uint8_t *p, const uint8_t *end) {
    for (; end - p >= 8; p += 8) {
        uint64_t word = word_at(p);
        uint64_t found = (((word ^ ONES * '"') - ONES) | ((word ^ ONES * '\\') - ONES) | (word - ONES * ' ')) & ~word;
        if (found &= ONES * 0x80) return p + __builtin_ctzll(found) / 8;
    }
    while (p < end && *p != '"' && *p != '\\' && *p >= ' ') p++;
    return p;
}

/* Names mostly come in one order, so the search starts after the last one that was found. */
static inline Field *field_at(const uint8_t *p, const uint8_t *end, Field *fields, int64_t width, int64_t *next) {
    for (int64_t tried = 0; tried < width; tried++) {
        Field *field = &fields[*next];
        int64_t size = field->name_size;
        *next = *next + 1 == width ? 0 : *next + 1;
        if (size <= 8 && end - p >= 8 ? !((word_at(p) ^ word_at(field->name)) << (64 - 8 * size))
                                      : end - p >= size && !memcmp(p, field->name, size))
            return field;
    }
    return NULL;
}

static inline int32_t unit_at(const uint8_t *p, const uint8_t *end) {
    int32_t unit = 0;
    if (end - p < 6 || p[0] != '\\' || p[1] != 'u') return -1;
    for (int i = 2; i < 6; i++) {
        uint8_t letter = (p[i] | 32) - 'a';
        if (!is_digit(p[i]) && letter >= 6) return -1;
        unit = unit * 16 + (is_digit(p[i]) ? p[i] - '0' : letter + 10);
    }
    return unit;
}

/* Writes what the escape at `p` stands for, and returns its end. */
static const uint8_t *unescape(const uint8_t *p, const uint8_t *end, uint8_t *out, int64_t *size) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = end - p >= 2 ? memchr(letters, p[1], sizeof letters - 1) : NULL;
    if (letter) {
        out[0] = meanings[letter - letters], *size = 1;
        return p + 2;
    }
    int32_t point = unit_at(p, end);
    if (point < 0 || (point >= 0xdc00 && point < 0xe000)) return NULL;
    if (point >= 0xd800 && point < 0xdc00) {
        int32_t low = unit_at(p += 6, end);
        if (low < 0xdc00 || low >= 0xe000) return NULL;
        point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
    }
    *size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (int64_t i = *size - 1; i; i--, point >>= 6) out[i] = 0x80 | (point & 0x3f);
    out[0] = *size == 1 ? point : (0xff00 >> *size & 0xff) | point;
    return p + 6;
}

static inline void end_texts(Field *field, int64_t rows) {
    while (field->ended < rows) ((int32_t *)field->column.values)[++field->ended] = (int32_t)field->column.text_size;
}

/* From after the opening quote to after the closing one. */
static inline const uint8_t *read_string(const uint8_t *p, const uint8_t *end, Column *column) {
    while (p) {
        const uint8_t *stop = next_special(p, end);
        int64_t size = stop - p, needed = column->text_size + size + 16;
        if (stop == end || *stop < ' ') return NULL;
        if (needed > column->text_room) {
            uint8_t *grown = realloc(column->text, 2 * needed);
            if (!grown) return NULL;
            column->text = grown, column->text_room = 2 * needed;
        }
        if (size <= 16 && end - p >= 16) memcpy(column->text + column->text_size, p, 16);
        else memcpy(column->text + column->text_size, p, size);
        column->text_size += size;
        if (*stop == '"') return stop + 1;
        p = unescape(stop, end, column->text + column->text_size, &size);
        column->text_size += p ? size : 0;
    }
    return NULL;
}

static inline const uint8_t *past_digits(const uint8_t *p, const uint8_t *end) {
    const uint8_t *first = p;
    while (p < end && is_digit(*p)) p++;
    return p > first ? p : NULL;
}

static inline const uint8_t *read_number(const uint8_t *start, const uint8_t *end, int kind, Number *out) {
    const uint8_t *first = start + (*start == '-'), *whole = past_digits(first, end), *p = whole;
    if (!p || (*first == '0' && p - first > 1)) return NULL;
    if (p < end && *p == '.' && !(p = past_digits(p + 1, end))) return NULL;
    if (p < end && (*p | 32) == 'e' && !(p = past_digits(p + 1 + (end - p > 1 && (p[1] == '-' || p[1] == '+')), end)))
        return NULL;
    /* As a float, -0 has a sign that an integer would lose. */
    if (p == whole && first > start && *first == '0') return NULL;
    if (kind == SKIP) return p;
    if (kind == INT && p - start <= 8 && end - start >= 8 && read_short_int(start, p - start, &out->whole)) return p;
    return (kind == INT || kind == FLOAT) && read_as(kind, start, p, (Style){'.', 0, false}, out) == kind ? p : NULL;
}

static inline bool starts_with(const uint8_t *p, const uint8_t *end, const char *word) {
    return (size_t)(end - p) >= strlen(word) && !memcmp(p, word, strlen(word));
}

static inline const uint8_t *read_value(const uint8_t *p, const uint8_t *end, Field *field, int64_t row) {
    Column *column = &field->column;
    int kind = column->kind;
    Number number = {0};
    if (*p == 'n') return starts_with(p, end, "null") ? p + 4 : NULL;
    if (*p == '"') {
        if (kind == TEXT) end_texts(field, row);
        else if (kind == SKIP) column->text_size = 0;
        else return NULL;
        p = read_string(p + 1, end, column);
    } else if (*p == 't' || *p == 'f') {
        number.whole = *p == 't';
        if ((kind != BOOL && kind != SKIP) || !starts_with(p, end, number.whole ? "true" : "false")) return NULL;
        p += 5 - number.whole;
    } else {
        p = read_number(p, end, kind, &number);
    }
    if (!p || kind == SKIP) return p;
    if (kind == TEXT) end_texts(field, row + 1);
    else ((Number *)column->values)[row] = number;
    column->valid[row / 64] |= 1ull << row % 64;
    column->present++;
    return p;
}

/* The count of rows, of which the columns have room for one on each line; or -1. */
static int64_t parse_objects(const uint8_t *p, const uint8_t *end, Field *fields, int64_t width) {
    int64_t rows = 0;
    if (invalid_utf8(p, 0, end - p) < end - p) return -1;
#define TAKE(mark) ((p = past_spaces(p, end)) < end && *p == (mark) && ++p)
    for (; p < end; rows++) {
        int64_t next = 0;
        if (!TAKE('{')) return -1;
        if (!TAKE('}')) {
            do {
                Field *field = TAKE('"') ? field_at(p, end, fields, width, &next) : NULL;
                if (!field || field->seen > rows) return -1;
                field->seen = rows + 1, p += field->name_size;
                if (!TAKE(':') || (p = past_spaces(p, end)) == end || !(p = read_value(p, end, field, rows))) return -1;
            } while (TAKE(','));
            if (!TAKE('}')) return -1;
        }
        p = past_spaces(p, end);
        p += end - p >= 2 && p[0] == '\r';
        if (p < end && *p++ != '\n') return -1;
    }
#undef TAKE
    for (int64_t c = 0; c < width; c++)
        if (fields[c].column.kind == TEXT) end_texts(&fields[c], rows);
    return rows;
}

#endif
