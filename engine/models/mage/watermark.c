#include "models/mage/watermark.h"

#include "checkpoint/file.h"
#include "formats.h"
#include "sampling/noise.h"

#define PUBLISHED_KEY "20260720"
#define PAYLOAD "MageFlow:0"

enum { DIGEST_BYTES = 32, MAX_KEY_BYTES = 4096 };

static void sha256(const char *text, guint8 digest[DIGEST_BYTES])
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guint8 *)text, -1);
    g_checksum_get_digest(checksum, digest, &(gsize){DIGEST_BYTES});
}

/* `words` is a whole number of any size, lowest word first. */
static void append_digit(GArray *words, guint base, guint digit)
{
    guint64 carry = digit;
    for (guint i = 0; i < words->len; i++, carry >>= 32) {
        carry += (guint64)g_array_index(words, guint32, i) * base;
        g_array_index(words, guint32, i) = (guint32)carry;
    }
    if (carry)
        g_array_append_vals(words, &(guint32){(guint32)carry}, 1);
}

/* A key is a decimal number, whose sign does not matter, or else a passphrase that is hashed into one. */
static GArray *key_number(const char *text)
{
    GArray *words = g_array_new(FALSE, FALSE, sizeof(guint32));
    const char *digits = text + (*text == '-');
    if (*digits && !digits[strspn(digits, "0123456789")]) {
        for (; *digits; digits++)
            append_digit(words, 10, *digits - '0');
        return words;
    }
    guint8 digest[DIGEST_BYTES];
    sha256(text, digest);
    for (int i = 0; i < DIGEST_BYTES; i++)
        append_digit(words, 256, digest[i]);
    return words;
}

/* The result is empty if the user has no key. */
static char *read_user_key(GError **error)
{
    const char *given = g_getenv("MAGEFLOW_GS_KEY"), *named = g_getenv("MAGEFLOW_GS_KEY_FILE");
    g_autofree char *text = g_strdup(given ? given : "");
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".mageflow", "gs_key", NULL);
    const char *path = named && *named ? named : g_file_test(usual, G_FILE_TEST_EXISTS) ? usual : NULL;
    if (*g_strstrip(text) || !path)
        return g_steal_pointer(&text);
    char *contents = file_read_text(path, MAX_KEY_BYTES, NVFP4_ERROR_BAD_SETTING, error);
    if (!contents)
        g_prefix_error(error, "Cannot read the watermark's key. ");
    return contents ? g_strstrip(contents) : NULL;
}

gboolean watermark_key_find(WatermarkKey *key, GError **error)
{
    g_autofree char *text = read_user_key(error);
    if (!text)
        return FALSE;
    key->custom = *text != '\0';
    g_autoptr(GArray) words = key_number(key->custom ? text : PUBLISHED_KEY);
    pcg_fill_pool(key->pool, words);
    return TRUE;
}

/* Winitzki's approximation is good to three digits, and each step of Halley's method triples them. */
static double inverse_normal_cdf(double probability)
{
    const double a = 0.147;
    double y = 2 * probability - 1, logarithm = log1p(-y * y), middle = 2 / (G_PI * a) + logarithm / 2;
    double x = copysign(sqrt(sqrt(middle * middle - logarithm / a) - middle), y);
    for (int i = 0; i < 2; i++) {
        double newton = (erf(x) - y) / (M_2_SQRTPI * exp(-x * x));
        x -= newton / (1 + x * newton);
    }
    return G_SQRT2 * x;
}

static void draw(Exec *exec, const WatermarkKey *key, guint64 seed, float *out, int64_t tokens, int64_t channels)
{
    const double margin = 1e-6;
    guint8 message[DIGEST_BYTES];
    sha256(PAYLOAD, message);
    /* One stream gives first every value's mask, and then which bit of the message each value carries. */
    Pcg masks = pcg_start(key->pool), places = masks;
    for (int64_t i = 0; i < tokens * channels; i++)
        pcg_draw(&places);
    Noise magnitudes = noise_start(seed & G_MAXINT32);
    for (int64_t channel = 0; channel < channels && exec_ok(exec); channel++)
        for (int64_t token = 0; token < tokens; token++) {
            guint32 place = pcg_draw(&places) >> 24;
            guint half = (message[place / 8] >> place % 8 & 1) ^ pcg_draw(&masks) >> 31;
            double probability = (half + noise_uniform(&magnitudes)) / 2;
            float value = (float)inverse_normal_cdf(CLAMP(probability, margin, 1 - margin));
            out[token * channels + channel] = round_to_bf16(value);
        }
    noise_clear(&magnitudes);
}

void watermark_fill(Exec *exec, const WatermarkKey *key, guint64 seed, Tensor latents)
{
    float *values = exec_write(exec, latents);
    if (values) {
        draw(exec, key, seed, values, latents.shape[0], latents.shape[1]);
        exec_write_done(exec, latents);
    }
}
