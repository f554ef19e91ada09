/* Each approximation in each family: what it skips, what it leaves alone, and when it is refused. */
#include "../cosmos25/models.h"
#include "../mage/fixture.h"
#include "parity.h"
#include "spy.h"
#include "tiny.h"

#define ATTENTION "quantized-attention=true,sparse-attention=true"

typedef enum { COSMOS3_TEXT, COSMOS3_CONTROL, COSMOS25_TEXT, COSMOS25_CONTROL, MINIMAX_H3, MAGE_FLOW, KINDS } Kind;

static const struct {
    const char *name, *options;
    double guidance, no_guidance;
    int width, height, frames; /* large enough for sparse attention */
} kinds[KINDS] = {
    {"cosmos3", "window=%u", 3, 1, 32, 64, 257},
    {"cosmos3-control", "window=%u", 3, 1, 32, 64, 257},
    {"cosmos25", "variant=post-trained-2b,window=%u", 3, 0, 64, 64, 121},
    {"cosmos25-control", "variant=edge,window=%u", 3, 0, 64, 64, 121},
    {"h3", "", 1, 1, 256, 256, 56},
    {"mage", "", 3, 1, 48, 32, 1},
};

typedef struct {
    Kind kind;
    Nvfp4Model *model;
    Nvfp4Request *request;
    Source control;
} Case;

static gboolean has_control(Kind kind)
{
    return kind == COSMOS3_CONTROL || kind == COSMOS25_CONTROL;
}

static Nvfp4Model *open_model(Kind kind)
{
    if (kind == COSMOS25_TEXT || kind == COSMOS25_CONTROL)
        return cosmos25_model(kind == COSMOS25_TEXT ? COSMOS25 "/base.pt" : COSMOS25 "/transfer/edge.pt");
    return tiny_model(kind == MINIMAX_H3 ? grown("model") : kind == MAGE_FLOW ? mage_model() : COSMOS3 "/super");
}

static void set_up(Case *c, gconstpointer data)
{
    Kind kind = c->kind = GPOINTER_TO_INT(data);
    c->model = open_model(kind);
    c->request = kind == MINIMAX_H3 ? tiny_request() : kind == MAGE_FLOW ? mage_request() : cosmos25_request(NULL);
    nvfp4_request_set_size(c->request, 32, 32);
    nvfp4_request_set_steps(c->request, 3);
    nvfp4_request_set_guidance(c->request, kinds[kind].guidance);
    nvfp4_request_set_precision(c->request, NVFP4_PRECISION_EXACT);
    nvfp4_request_set_threads(c->request, 1);
    c->control = (Source){-1, .width = 16, .height = 16};
    if (has_control(kind))
        nvfp4_input_set_weight(add_control(c->request, "edge", &c->control), 0.75);
    spy = (Spy){0};
}

static void tear_down(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    nvfp4_request_free(c->request);
}

static void enlarge(Case *c)
{
    nvfp4_request_set_size(c->request, kinds[c->kind].width, kinds[c->kind].height);
    nvfp4_request_set_frames(c->request, kinds[c->kind].frames);
}

static void set_options(const Case *c, const char *options)
{
    g_autofree char *own = g_strdup_printf(kinds[c->kind].options, MAX(c->request->frames, 9));
    g_autofree char *all = g_strconcat(own, ",", options, NULL);
    nvfp4_request_set_options(c->request, all);
    spy_on(c->request);
}

static Nvfp4Job *new_job(const Case *c, const char *options, GError **error)
{
    set_options(c, options);
    return nvfp4_job_new(c->model, c->request, NULL, error);
}

static gboolean stop(G_GNUC_UNUSED Nvfp4Frame *frame, G_GNUC_UNUSED gpointer data)
{
    return FALSE;
}

/* The first frame, which lasts until the test ends. The others would only cost time. */
static GBytes *run(const Case *c, const char *options)
{
    GByteArray *frames = g_byte_array_new();
    g_autoptr(GError) error = NULL;
    collect_frames(c->request, frames);
    c->request->take = stop;
    g_autoptr(Nvfp4Job) job = new_job(c, options, &error);
    g_assert_no_error(error);
    g_assert_false(nvfp4_job_generate(job, NULL, &error));
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    g_assert_cmpuint(nvfp4_job_get_measured_memory(job, NVFP4_PHASE_DENOISE), ==,
                     nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DENOISE));
    GBytes *frame = g_byte_array_free_to_bytes(frames);
    g_test_queue_destroy((GDestroyNotify)g_bytes_unref, frame);
    return frame;
}

static void assert_close(GBytes *got, GBytes *want)
{
    gsize size = g_bytes_get_size(want);
    g_assert_cmpuint(g_bytes_get_size(got), ==, size);
    g_assert_cmpfloat(worst_db(g_bytes_get_data(got, NULL), g_bytes_get_data(want, NULL), size, size), >=, 50);
}

static void assert_bad(const Case *c, const char *options, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(new_job(c, options, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING);
    assert_matches_glob(error->message, pattern);
}

static void test_reuse(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    GBytes *plain = run(c, "");
    int attentions = spy.steps[0].attentions;
    g_assert_true(g_bytes_equal(run(c, "step-reuse=1e-9"), plain));
    g_assert_cmpint(spy.total.attentions, ==, (gint64)3 * attentions);

    /* With this shift the first steps barely move, so even random weights change little. */
    nvfp4_request_set_shift(c->request, 100);
    GBytes *reused = run(c, "step-reuse=1");
    g_assert_cmpint(spy.steps[0].attentions, ==, attentions);
    g_assert_cmpint(spy.steps[1].attentions, <, attentions);
    g_assert_cmpint(spy.steps[1].attentions, >, 0);
    g_assert_false(g_bytes_equal(run(c, ""), reused));

    nvfp4_request_set_steps(c->request, 1);
    assert_bad(c, "step-reuse=0.1", "*step-reuse needs more than one step*");
}

static void test_interval(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    if (c->kind != MINIMAX_H3) {
        GBytes *never = run(c, "guidance-interval=0:0.0001");
        int unguided = spy.steps[0].attentions;
        run(c, "guidance-interval=0:0.95");
        g_assert_cmpint(spy.steps[0].attentions, ==, unguided);
        g_assert_cmpint(spy.steps[2].attentions, ==, (gint64)2 * unguided);
        nvfp4_request_set_guidance(c->request, kinds[c->kind].no_guidance);
        g_assert_true(g_bytes_equal(run(c, "guidance-interval=0:1"), never));
    }
    assert_bad(c, "guidance-interval=0.2:1", "*guidance-interval skips the pass for the negative prompt*none*");
}

static void test_quantized_attention(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    gboolean cross_attention = c->kind == COSMOS25_TEXT || c->kind == COSMOS25_CONTROL;
    run(c, "quantized-attention=true");
    g_assert_cmpint(spy.total.quantized_attentions, >, 0);
    if (!cross_attention)
        g_assert_cmpint(spy.total.quantized_attentions, ==, spy.total.attentions);
    nvfp4_request_set_precision(c->request, NVFP4_PRECISION_AUTO);
    run(c, "");
    g_assert_cmpint(spy.total.quantized_attentions + spy.total.sparse_attentions + spy.total.fp4_linears, ==, 0);
}

static void test_sparse_attention(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    assert_bad(c, "sparse-attention=true", c->kind == MAGE_FLOW ? "*is for video*" : "*nothing to skip*");
    gboolean slow = c->kind != COSMOS3_TEXT && (test_sanitized() || has_control(c->kind));
    if (c->kind == MAGE_FLOW || (slow && !g_test_slow()))
        return;
    enlarge(c);
    nvfp4_request_set_steps(c->request, 2);
    nvfp4_request_set_guidance(c->request, kinds[c->kind].no_guidance);
    GBytes *whole = run(c, "sparse-attention=true");
    double scores = spy.steps[1].scores;
    g_assert_cmpint(spy.steps[0].sparse_attentions, ==, 0);
    g_assert_cmpfloat(scores, <, spy.steps[0].scores);
    if (c->kind == COSMOS3_TEXT) { /* the quality figure rests on this emulation */
        spy.token_scale = 1;
        assert_close(run(c, "sparse-attention=true"), whole);
        g_assert_cmpfloat(spy.steps[1].scores, ==, scores);
        spy.token_scale = 0;
    }
    spy.chunk_rows = SPARSE_BLOCK;
    assert_close(run(c, "sparse-attention=true"), whole);
    g_assert_cmpfloat(spy.steps[1].scores, ==, scores);
}

static guint64 planned(const Case *c, const char *options, guint frames)
{
    g_autoptr(GError) error = NULL;
    nvfp4_request_set_frames(c->request, frames);
    g_autoptr(Nvfp4Job) job = new_job(c, options, &error);
    g_assert_no_error(error);
    return nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DENOISE);
}

/* Both clips are one window. The mask grows with the square of the tokens, but has only a byte for 128 x 128 pairs. */
static void test_growth(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    static const char *const options[] = {"", ATTENTION ",step-reuse=0.1"};
    gboolean h3 = c->kind == MINIMAX_H3;
    double growth = h3 ? 117.0 / 12 : 94.0 / 10; /* in latent frames */
    nvfp4_request_set_size(c->request, 512, 512);
    for (gsize i = 0; i < G_N_ELEMENTS(options); i++) {
        double ratio = (double)planned(c, options[i], h3 ? 396 : 373) / (double)planned(c, options[i], h3 ? 39 : 37);
        g_test_message("%.2f times the memory for %.2f times the tokens", ratio, growth);
        g_assert_cmpfloat(ratio, <=, growth);
        g_assert_cmpfloat(ratio, >, 1.5);
    }
}

static void test_memory_limit(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    static const char options[] = ATTENTION ",step-reuse=0.5,guidance-interval=0.5:1";
    enlarge(c);
    nvfp4_request_set_shift(c->request, 100);
    GBytes *unlimited = run(c, options);
    g_autofree char *limit = g_strdup_printf("%" G_GUINT64_FORMAT, planned(c, options, c->request->frames) - 1);
    nvfp4_request_set_memory_limit(c->request, limit);
    g_assert_true(g_bytes_equal(run(c, options), unlimited));
    g_assert_cmpint(spy.steps[1].attentions, <, spy.steps[0].attentions);
}

static void test_fp4_steps(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    assert_bad(c, "fp4-steps=inner", "*fp4-steps needs a GPU with FP4*");
    nvfp4_request_set_steps(c->request, 20);
    nvfp4_request_set_guidance(c->request, 1);
    GBytes *plain = run(c, "fp4-steps=none");
    spy.has_fp4 = TRUE;
    g_assert_false(g_bytes_equal(run(c, "fp4-steps=inner"), plain));
    nvfp4_request_set_precision(c->request, NVFP4_PRECISION_AUTO);
    run(c, "fp4-steps=inner");
    for (int step = 0; step < 20; step++) {
        g_assert_cmpint(spy.steps[step].fp4_linears > 0, ==, step >= 2 && step < 18);
        g_assert_cmpint(spy.steps[step].fp4_offers > 0, ==, spy.steps[step].fp4_linears > 0);
    }
    run(c, "fp4-steps=inner,step-reuse=1");
    g_assert_cmpint(spy.steps[17].attentions, <, spy.steps[0].attentions);
    g_assert_cmpint(spy.steps[18].attentions, ==, spy.steps[0].attentions);
    nvfp4_request_set_steps(c->request, 2);
    run(c, "");
    g_assert_true(spy.total.fp4_offers && !spy.total.fp4_linears);
    run(c, "fp4-steps=none");
    g_assert_cmpint(spy.total.fp4_offers, ==, 0);
    run(c, "fp4-steps=all");
    g_assert_true(spy.steps[0].fp4_linears && spy.steps[1].fp4_linears);
    assert_bad(c, "fp4-steps=inner", "*a step between the first and the last*");
}

static void assert_reports(const Case *c, const char *options, const char *want)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Job) job = new_job(c, options, &error);
    g_assert_no_error(error);
    g_autoptr(JsonNode) settings = json_from_string(nvfp4_job_get_settings(job), NULL);
    g_autoptr(GString) got = g_string_new(NULL);
    static const char *const keys[] = {"quantized-attention", "sparse-attention", "step-reuse", "guidance-interval",
                                       "fp4-steps"};
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
        JsonNode *node = json_object_get_member(json_node_get_object(settings), keys[i]);
        g_autofree char *value = node ? json_to_string(node, FALSE) : NULL;
        g_string_append_printf(got, "%s%s", i ? " " : "", value ? value : "-");
    }
    assert_matches_glob(got->str, want);
}

static void test_settings(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    static const char *const intervals[] = {"",   "0.5", "0.8:0.2", "0.5:0.5", "0:2",
                                            "0:", ":1",  "0:0.5:1", "nan:1",   "0.2-1"};
    for (gsize i = 0; i < G_N_ELEMENTS(intervals); i++) {
        g_autofree char *options = g_strconcat("guidance-interval=", intervals[i], NULL);
        assert_bad(c, options, "*guidance-interval is*LOW:HIGH*");
    }
    assert_bad(c, "step-reuse=-1", "*from 0 to 1*");
    assert_bad(c, "sparse-attention=radial", "*sparse-attention=true or*");
    assert_bad(c, "fp4-steps=3", "*none, inner, all*");
    assert_bad(c, "reuse=1", "*unknown*step-reuse*");

    set_options(c, "guidance-interval=0:0.0001");
    assert_matches_glob(run_model(c->model, c->request, FALSE)->warnings->str, "*no step*no guidance*fall from*");
    set_options(c, "guidance-interval=0.0001:1");
    assert_matches_glob(run_model(c->model, c->request, FALSE)->warnings->str, "*every step*");
    set_options(c, "guidance-interval=0.5:1");
    g_assert_cmpstr(run_model(c->model, c->request, FALSE)->warnings->str, ==, "");

    enlarge(c);
    spy.has_fp4 = TRUE;
    assert_reports(c, "", "- - - - -");
    assert_reports(c, ATTENTION ",Step-Reuse = 0.25,guidance-interval=0.25 : 0.75,fp4-steps=INNER",
                   "true true 0.25 [0.25,0.75] \"inner\"");
    nvfp4_request_set_precision(c->request, NVFP4_PRECISION_AUTO);
    assert_reports(c, "", "- - - - -");
    nvfp4_request_set_precision(c->request, NVFP4_PRECISION_FAST);
    assert_reports(c, "", "true - 0.1* - -");
    assert_reports(c, "quantized-attention=false,step-reuse=0,fp4-steps=none", "- - - - \"none\"");
    nvfp4_request_set_steps(c->request, 1);
    assert_reports(c, "", "true - - - -");
}

/* Against diffusers: the frames, and the blocks that each step runs. */
static void test_parity(gconstpointer name)
{
    Safetensors file = safetensors_open(FIXTURES, "approximations.safetensors");
    gboolean reuse = g_str_equal(name, "reuse");
    gsize size, steps;
    const guint8 *want = safetensors_tensor(&file, reuse ? "reuse/frames" : "interval/frames", &size);
    const guint8 *blocks = safetensors_tensor(&file, reuse ? "reuse/blocks" : "interval/blocks", &steps);
    steps /= sizeof(gint32);
    g_autoptr(Nvfp4Request) request = small_request();
    Source control = {5, .pixels = safetensors_tensor(&file, "interval/control", &(gsize){0})};
    if (!reuse)
        add_control(request, "edge", &control);
    nvfp4_request_set_options(request, reuse ? "step-reuse=0.2" : "guidance-interval=0.5:0.9");
    nvfp4_request_set_guidance(request, reuse ? 4 : 3);
    nvfp4_request_set_steps(request, steps);
    nvfp4_request_set_shift(request, 3);
    nvfp4_request_set_precision(request, NVFP4_PRECISION_EXACT);
    spy = (Spy){0};
    spy_on(request);
    const Result *result = run_ok(COSMOS3 "/edge", request, FALSE);
    for (gsize step = 0; step < steps; step++)
        g_assert_cmpint(spy.steps[step].attentions, ==, blocks[step * sizeof(gint32)]);
    g_assert_cmpuint(result->frames->len, ==, size);
    g_assert_cmpfloat(worst_db(result->frames->data, want, size, size / 5), >=, 50);
    assert_as_planned(result);
    safetensors_close(&file);
}

/* The pattern, for one pair of tokens. */
static gboolean sees(const TokenGrid *grid, int64_t query, int64_t key)
{
    int64_t size = grid->per_frame, q = query - grid->first, k = key - grid->first;
    if (MIN(q, k) < 0 || MAX(q, k) >= grid->views * grid->frames * size)
        return TRUE;
    int64_t time = k / size % grid->frames, distance = ABS(q / size % grid->frames - time), scale = 1;
    if (time == 0 || time < grid->given_frames || distance <= 1)
        return TRUE;
    while (2 * scale <= distance)
        scale *= 2;
    return ABS(q % size - k % size) <= size / scale && distance % MAX(MIN(size, SPARSE_BLOCK) * scale / size, 1) == 0;
}

static gboolean block_sees(const TokenGrid *grid, int64_t row, int64_t column)
{
    for (int64_t query = row * SPARSE_BLOCK; query < MIN((row + 1) * SPARSE_BLOCK, grid->tokens); query++)
        for (int64_t key = column * SPARSE_BLOCK; key < MIN((column + 1) * SPARSE_BLOCK, grid->tokens); key++)
            if (sees(grid, query, key))
                return TRUE;
    return FALSE;
}

static void check_mask(Exec *exec, void *data)
{
    Tensor mask = radial_mask(exec, data);
    const guint8 *visible = exec_read(exec, mask);
    if (!visible)
        return;
    g_assert_nonnull(memchr(visible, 0, tensor_count(mask)));
    for (int64_t i = 0; i < tensor_count(mask); i++)
        g_assert_cmpint(visible[i], ==, block_sees(data, i / mask.shape[1], i % mask.shape[1]));
    exec_read_done(exec, mask);
}

static void test_pattern(void)
{
    TokenGrid grids[] = {
        {3900, 0, 1, 10, 390, .given_frames = 0},
        {2500, 300, 1, 31, 60, .given_frames = 3},
        {2700, 0, 2, 9, 150, .given_frames = 1},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(grids); i++)
        run_on_device(check_mask, &grids[i]);
}

static void add_test(Kind kind, const char *name, void (*test)(Case *c, gconstpointer data))
{
    g_autofree char *path = g_strdup_printf("/%s/%s", kinds[kind].name, name);
    g_test_add(path, Case, GINT_TO_POINTER(kind), set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    mage_test_init(&argc, &argv);
    g_test_add_func("/pattern", test_pattern);
    g_test_add_data_func("/parity/reuse", "reuse", test_parity);
    g_test_add_data_func("/parity/interval", "interval", test_parity);
    for (Kind kind = 0; kind < KINDS; kind++) {
        add_test(kind, "reuse", test_reuse);
        add_test(kind, "interval", test_interval);
        add_test(kind, "quantized-attention", test_quantized_attention);
        add_test(kind, "sparse-attention", test_sparse_attention);
        if (kind != MAGE_FLOW && (g_test_slow() || !has_control(kind)))
            add_test(kind, "growth", test_growth);
    }
    add_test(COSMOS3_TEXT, "memory-limit", test_memory_limit);
    add_test(COSMOS3_TEXT, "fp4-steps", test_fp4_steps);
    add_test(COSMOS3_TEXT, "settings", test_settings);
    return run_h3_tests();
}
