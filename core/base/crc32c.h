/* CRC32C (Castagnoli): the CPU's instruction where there is one, tables elsewhere. */
#ifndef TFSHARD_CRC32C_H
#define TFSHARD_CRC32C_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tfshard's kernels need a little-endian CPU"
#endif

static uint32_t crc_tables[8][256];

static uint32_t crc_portable(uint32_t crc, const uint8_t *data, size_t size) {
    crc = ~crc;
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, 8);
        word ^= crc;
        crc = 0;
        for (int byte = 0; byte < 8; byte++) crc ^= crc_tables[7 - byte][(word >> (8 * byte)) & 0xff];
    }
    while (size--) crc = crc_tables[0][(crc ^ *data++) & 0xff] ^ (crc >> 8);
    return ~crc;
}

#if defined(__x86_64__)
#define CRC_TARGET __attribute__((target("sse4.2")))
#define CRC_WORD __builtin_ia32_crc32di
#define CRC_BYTE __builtin_ia32_crc32qi
#define CRC_AVAILABLE __builtin_cpu_supports("sse4.2")
#elif defined(__aarch64__) && defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define CRC_TARGET
#define CRC_WORD __crc32cd
#define CRC_BYTE __crc32cb
#define CRC_AVAILABLE 1
#elif defined(__aarch64__) && defined(__linux__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define CRC_TARGET __attribute__((target("+crc")))
#define CRC_WORD __crc32cd
#define CRC_BYTE __crc32cb
#define CRC_AVAILABLE (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif

#ifdef CRC_WORD
CRC_TARGET static uint32_t crc_hardware(uint32_t start, const uint8_t *data, size_t size) {
    uint64_t crc = (uint32_t)~start;
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, 8);
        crc = CRC_WORD(crc, word);
    }
    while (size--) crc = CRC_BYTE((uint32_t)crc, *data++);
    return ~(uint32_t)crc;
}
#endif

static uint32_t (*crc_extend)(uint32_t, const uint8_t *, size_t) = crc_portable;

/* Call once, before any other function here. */
static void crc_set_up(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82f63b78u : 0);
        crc_tables[0][byte] = crc;
    }
    for (int table = 1; table < 8; table++)
        for (int byte = 0; byte < 256; byte++) {
            uint32_t before = crc_tables[table - 1][byte];
            crc_tables[table][byte] = crc_tables[0][before & 0xff] ^ (before >> 8);
        }
#ifdef CRC_WORD
    if (CRC_AVAILABLE) crc_extend = crc_hardware;
#endif
}

/* The form in which a TFRecord stores a CRC. */
static inline uint32_t crc_masked(const uint8_t *data, size_t size) {
    uint32_t crc = crc_extend(0, data, size);
    return ((crc >> 15) | (crc << 17)) + 0xa282ead8u;
}

#endif
