/* The 8-bit tiles on x86, which multiplies unsigned by signed bytes. The file that includes this defines LANES, which
 * is 8 or 16, and VNNI, which is 0 or 1. Each tile works on two vectors of columns at a time. */

#if LANES == 16
#define SIMD(name) _mm512_##name
#define SIMD_VNNI(name) _mm512_##name##_epi32
typedef __m512i Ints;
typedef __m512 Floats;
#else
#define SIMD(name) _mm256_##name
#define SIMD_VNNI(name) _mm256_##name##_avx_epi32
typedef __m256i Ints;
typedef __m256 Floats;
#endif

enum { ROWS = LANES / 2 }; /* their sums fill half of the registers */

ALWAYS_INLINE Ints load_ints(const void *in)
{
    return *(const Ints *)in;
}

ALWAYS_INLINE Ints repeat_int32(const void *in)
{
    return SIMD(set1_epi32)(load_int32(in));
}

/* With VNNI, adds four products to each 32-bit lane. Without, adds two to each of its halves. */
ALWAYS_INLINE Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes)
{
#if VNNI
    return SIMD_VNNI(dpbusd)(sums, unsigned_bytes, signed_bytes);
#else
    return SIMD(add_epi16)(sums, SIMD(maddubs_epi16)(unsigned_bytes, signed_bytes));
#endif
}

/* Adds the products of the halves of each lane. */
ALWAYS_INLINE Ints add_word_products(Ints sums, Ints a, Ints b)
{
#if VNNI
    return SIMD_VNNI(dpwssd)(sums, a, b);
#else
    return SIMD(add_epi32)(sums, SIMD(madd_epi16)(a, b));
#endif
}

ALWAYS_INLINE void add_sums(float *out, Ints sums, const float *units, float scale)
{
    Floats group = SIMD(mul_ps)(SIMD(cvtepi32_ps)(sums), SIMD(load_ps)(units));
    SIMD(storeu_ps)(out, SIMD(fmadd_ps)(group, SIMD(set1_ps)(scale), SIMD(loadu_ps)(out)));
}

/* Where vector v of a linear's tile lies. */
enum { PANELS = 2 * LANES / INT8_PANEL };
#define PANEL(v) panels[LANES * (v) / INT8_PANEL]
#define COLUMN(v) (LANES * (v) % INT8_PANEL)

/* The weights of a block stay in registers for all eight rows. With 16 registers, that leaves the sums to the L1 cache.
 *
 * Without VNNI, each half of a lane sums to at most 8 * 255 * 16. With it, the block's sum starts from its seed, so it
 * ends within 16 * 127 * 16, and the low half has all of it. */
ALWAYS_INLINE void multiply_block(Ints sums[INT8_TILE_ROWS][2], const Int8Rows *rows, const Int8Panel *panels, int b)
{
    Ints weights[4][2], seeds[2] = {0}, multipliers[2];
    UNROLL
    for (int v = 0; v < 2; v++) {
        multipliers[v] = load_ints(PANEL(v).blocks[b].multipliers[COLUMN(v)]);
        if (VNNI) {
            seeds[v] = multipliers[v];
            multipliers[v] = SIMD(srli_epi32)(multipliers[v], 16);
        }
        UNROLL
        for (int quad = 0; quad < 4; quad++)
            weights[quad][v] = load_ints(PANEL(v).blocks[b].weights[quad][COLUMN(v)]);
    }
    UNROLL
    for (int r = 0; r < INT8_TILE_ROWS; r++) {
        Ints block[2] = {seeds[0], seeds[1]};
        UNROLL
        for (int quad = 0; quad < 4; quad++) {
            Ints x = repeat_int32(&rows->codes[r][b * NVFP4_BLOCK + 4 * quad]);
            UNROLL
            for (int v = 0; v < 2; v++) {
                block[v] = add_byte_products(block[v], x, weights[quad][v]);
                if (VNNI || LANES == 8)
                    KEEP_IN_REGISTER(block[v]);
            }
        }
        UNROLL
        for (int v = 0; v < 2; v++) {
            sums[r][v] = add_word_products(sums[r][v], block[v], multipliers[v]);
            if (LANES == 16)
                KEEP_IN_REGISTER(sums[r][v]);
            else
                KEEP_IN_MEMORY(sums[r][v]);
        }
    }
}

ALWAYS_INLINE void multiply_group(float *out, int64_t out_stride, const Int8Rows *rows, const Int8Panel *panels)
{
    Ints sums[INT8_TILE_ROWS][2];
    UNROLL
    for (int r = 0; r < INT8_TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < 2; v++)
            sums[r][v] = VNNI ? SIMD(set1_epi32)(0) : load_ints(PANEL(v).seeds + COLUMN(v));
    }
#pragma GCC unroll 1
    for (int b = 0; b < GROUP_BLOCKS; b++) {
        if (LANES == 16 || VNNI) { /* these outrun the activations, which come from beyond L2 */
            __builtin_prefetch((const char *)(rows + 2) + b * 132);
            __builtin_prefetch((const char *)(rows + 2) + b * 132 + 64);
        }
        multiply_block(sums, rows, panels, b);
    }
    UNROLL
    for (int r = 0; r < INT8_TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < 2; v++)
            add_sums(out + r * out_stride + v * LANES, sums[r][v], PANEL(v).units + COLUMN(v), rows->scales[r]);
    }
}

static void tile_int8(float *out, int64_t out_stride, const Int8Rows *rows, const Int8Panel *panels, int groups)
{
    for (int g = 0; g < groups; g++)
        for (int p = 0; p < INT8_TILE_PANELS; p += PANELS, panels += PANELS)
            multiply_group(out + p * INT8_PANEL, out_stride, &rows[g], panels);
}

ALWAYS_INLINE void multiply_wide(float *out, int64_t out_stride, const WideRows *rows, int first,
                                 const WidePanel *panels)
{
    Ints sums[ROWS][2] = {0};
#pragma GCC unroll 1
    for (int pair = 0; pair < INT8_GROUP / 2; pair++) {
        if (LANES == 16)
            __builtin_prefetch((const char *)(rows + 1) + pair * 32);
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            Ints x = repeat_int32(&rows->codes[first + r][2 * pair]);
            UNROLL
            for (int v = 0; v < 2; v++) {
                sums[r][v] = add_word_products(sums[r][v], x, load_ints(PANEL(v).weights[pair][COLUMN(v)]));
                KEEP_IN_REGISTER(sums[r][v]);
            }
        }
    }
    UNROLL
    for (int r = 0; r < ROWS; r++) {
        UNROLL
        for (int v = 0; v < 2; v++)
            add_sums(out + (first + r) * out_stride + v * LANES, sums[r][v], PANEL(v).units + COLUMN(v),
                     rows->scales[first + r]);
    }
}

static void tile_wide(float *out, int64_t out_stride, const WideRows *rows, const WidePanel *panels, int groups)
{
    for (int g = 0; g < groups; g++)
        for (int p = 0; p < INT8_TILE_PANELS; p += PANELS, panels += PANELS)
            for (int first = 0; first < INT8_TILE_ROWS; first += ROWS)
                multiply_wide(out + p * INT8_PANEL, out_stride, &rows[g], first, panels);
}

/* Without VNNI, a row takes twice the registers. */
enum { BYTE_ROWS = VNNI ? ROWS : 4 };

ALWAYS_INLINE void multiply_quad(Ints sums[BYTE_ROWS][2], const ByteRow *rows, const BytePanel *panel, int column,
                                 int64_t quad)
{
    UNROLL
    for (int r = 0; r < BYTE_ROWS; r++) {
        Ints row = repeat_int32(&rows[r].codes[4 * quad]);
        UNROLL
        for (int v = 0; v < 2; v++) {
            sums[r][v] = add_byte_products(sums[r][v], load_ints(panel->codes[quad][column + v * LANES]), row);
            KEEP_IN_REGISTER(sums[r][v]);
        }
    }
}

#if VNNI
ALWAYS_INLINE void multiply_bytes(Ints sums[BYTE_ROWS][2], const ByteRow *rows, const BytePanel *panel, int column,
                                  const int depth)
{
    UNROLL
    for (int r = 0; r < BYTE_ROWS; r++)
        sums[r][0] = sums[r][1] = SIMD(set1_epi32)(-panel->zero * rows[r].total);
#pragma GCC unroll 1
    for (int64_t quad = 0; quad < depth / 4; quad++) {
        __builtin_prefetch((const char *)(rows + BYTE_ROWS) + quad * 5 * BYTE_ROWS);
        multiply_quad(sums, rows, panel, column, quad);
    }
}
#else
/* The two sets that share quad `pair` of each run are the halves of a lane. */
ALWAYS_INLINE void multiply_sets(Ints sums[BYTE_ROWS][2], const ByteRow *rows, const BytePanel *panel, int column,
                                 int pair, const int depth)
{
    Ints sets[BYTE_ROWS][2];
    UNROLL
    for (int r = 0; r < BYTE_ROWS; r++)
        sets[r][0] = sets[r][1] = repeat_int32(&rows[r].seeds[2 * pair]);
    UNROLL
    for (int run = 0; run < depth / BYTE_RUN; run++)
        multiply_quad(sets, rows, panel, column, run * BYTE_RUN / 4 + pair);
    UNROLL
    for (int r = 0; r < BYTE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < 2; v++)
            sums[r][v] = add_word_products(sums[r][v], sets[r][v], SIMD(set1_epi16)(1));
    }
}

ALWAYS_INLINE void multiply_bytes(Ints sums[BYTE_ROWS][2], const ByteRow *rows, const BytePanel *panel, int column,
                                  const int depth)
{
#pragma GCC unroll 1
    for (int pair = 0; pair < BYTE_SETS / 2; pair++) {
        UNROLL
        for (int line = 0; line < (LANES == 16 ? 3 : 0); line++)
            __builtin_prefetch((const char *)(rows + 2 * BYTE_ROWS) + (3 * pair + line) * 64);
        multiply_sets(sums, rows, panel, column, pair, depth);
    }
}
#endif

ALWAYS_INLINE void tile_bytes_of(float out[][BYTE_PANEL], const ByteRow *rows, int count, const BytePanel *panel,
                                 const float *decays, const int depth)
{
    for (const ByteRow *end = rows + count; rows < end; rows += BYTE_ROWS, out += BYTE_ROWS)
        for (int column = 0; column < BYTE_PANEL; column += 2 * LANES) {
            Ints sums[BYTE_ROWS][2] = {0};
            multiply_bytes(sums, rows, panel, column, depth);
            UNROLL
            for (int r = 0; r < BYTE_ROWS; r++) {
                UNROLL
                for (int v = 0, c = column; v < 2; v++, c += LANES) {
                    Floats scale = SIMD(mul_ps)(SIMD(load_ps)(panel->scales + c), SIMD(set1_ps)(rows[r].scale));
                    Floats sum = SIMD(mul_ps)(SIMD(cvtepi32_ps)(sums[r][v]), scale);
                    if (decays)
                        sum = SIMD(fmadd_ps)(SIMD(loadu_ps)(out[r] + c), SIMD(loadu_ps)(decays + c), sum);
                    SIMD(storeu_ps)(out[r] + c, sum);
                }
            }
        }
}

static void tile_bytes(float out[][BYTE_PANEL], const ByteRow *rows, int count, const BytePanel *panel,
                       const float *decays)
{
    if (!VNNI && panel->depth == BYTE_DEPTH)
        tile_bytes_of(out, rows, count, panel, decays, BYTE_DEPTH);
    else if (!VNNI && panel->depth == BYTE_DEPTH / 2)
        tile_bytes_of(out, rows, count, panel, decays, BYTE_DEPTH / 2);
    else
        tile_bytes_of(out, rows, count, panel, decays, panel->depth);
}

static void tiles_init(Routines *routines)
{
    routines->tile_int8 = tile_int8;
    routines->tile_wide = tile_wide;
    routines->tile_bytes = tile_bytes;
}
