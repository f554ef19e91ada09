/* The scoring itself, on clips drawn here. */
#include "measure.h"

enum { SIDE = 96, FRAMES = 5 };

typedef gboolean (*Figure)(int x, int y);

static gboolean disc(int x, int y)
{
    return x * x + y * y <= 15 * 15;
}

static gboolean box(int x, int y)
{
    return ABS(x) <= 13 && ABS(y) <= 13;
}

static gboolean wedge(int x, int y)
{
    return y <= 15 && 2 * ABS(x) <= y + 15;
}

static gboolean ring(int x, int y)
{
    return disc(x, y) && !disc(2 * x, 2 * y);
}

static gboolean nothing(G_GNUC_UNUSED int x, G_GNUC_UNUSED int y)
{
    return FALSE;
}

static void assert_reads(Figure figure, guint32 rgb, int dx, int dy, const char *expected)
{
    g_autofree guint8 *frames = g_malloc0((gsize)FRAMES * SIDE * SIDE * 4);
    guint8 *pixel = frames;
    for (int t = 0; t < FRAMES; t++)
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++, pixel += 4)
                for (int c = 0; c < 3 && figure(x - SIDE / 2 - t * dx, y - SIDE / 2 - t * dy); c++)
                    pixel[c] = rgb >> (16 - 8 * c) & 255;
    Reading reading = measure_clip(frames, FRAMES, SIDE, SIDE);
    g_autofree char *words = g_strjoin(" ", reading.colour, reading.shape, reading.direction, NULL);
    g_assert_cmpstr(words, ==, expected);
}

static void test_clear(void)
{
    assert_reads(disc, 0xff0000, -5, 0, "red circle left");
    assert_reads(box, 0x0000ff, 5, 1, "blue square right");
    assert_reads(wedge, 0xf0f010, 0, -5, "yellow triangle up");
    assert_reads(disc, 0x00ffff, 0, 5, "cyan circle down");
}

static void test_unclear(void)
{
    assert_reads(ring, 0xff8000, 1, 0, "unclear unclear unclear");
    assert_reads(box, 0x00ff00, 5, 5, "green square unclear");
    assert_reads(nothing, 0xffffff, 5, 0, "unclear unclear unclear");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/clear", test_clear);
    g_test_add_func("/unclear", test_unclear);
    return g_test_run();
}
