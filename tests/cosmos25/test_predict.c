/* What Cosmos-Predict2.5 does with files, settings and inputs, at a tiny size, and with the real tensor tables. */
#include <nvfp4/convert.h>

#include "api/settings.h"
#include "models.h"
#include "models/cosmos25/clip.h"
#include "runtime/devices.h"
#include "writer.h"

#define FOLDER COSMOS25 "/predict"
#define BASE COSMOS25 "/base.pt"
#define ACTION COSMOS25 "/action.pt"
#define SHORT "variant=distilled,window=9"
#define POST_TRAINED "81edfebe-bd6a-4039-8c1d-737df1a790bf"

enum { WIDTH = 32, HEIGHT = 16, FRAME = 3 * WIDTH * HEIGHT };

/* It goes when the test ends. */
static Nvfp4Request *request_of(const char *options, guint frames)
{
    Nvfp4Request *request = cosmos25_request(options);
    g_test_queue_destroy((GDestroyNotify)nvfp4_request_free, request);
    nvfp4_request_set_size(request, WIDTH, HEIGHT);
    nvfp4_request_set_frames(request, frames);
    nvfp4_request_set_guidance(request, 0);
    return request;
}

static Source *add_init(Nvfp4Request *request, int count, int seed)
{
    Source *source = g_new(Source, 1);
    g_test_queue_free(source);
    *source = (Source){count, WIDTH, HEIGHT, .seed = seed};
    add_source(request, NVFP4_ROLE_INIT, source);
    return source;
}

static const Result *make(const char *path, Nvfp4Request *request)
{
    const Result *result = run_model(cosmos25_model(path), request, FALSE);
    g_assert_no_error(result->error);
    g_assert_cmpuint(result->frames->len, ==, (gsize)result->promised_frames * FRAME);
    return result;
}

static void assert_fails(Nvfp4Model *model, Nvfp4Request *request, Nvfp4Error code, const char *pattern)
{
    const Result *result = run_model(model, request, FALSE);
    g_assert_error(result->error, NVFP4_ERROR, (int)code);
    assert_matches_glob(result->error->message, pattern);
    g_assert_cmpuint(result->frames->len, ==, 0);
}

static void assert_setting_refused(const char *path, Nvfp4Request *request, const char *pattern)
{
    assert_fails(cosmos25_model(path), request, NVFP4_ERROR_BAD_SETTING, pattern);
}

static const char *scratch_path(const char *name)
{
    const char *folder = scratch_folder();
    char *path = g_build_filename(folder, name, NULL);
    g_test_queue_free(path);
    return path;
}

static const char *copy_as(const char *fixture, const char *name)
{
    g_autoptr(GBytes) bytes = read_in(COSMOS25, fixture);
    const char *path = scratch_path(name);
    write_in(path, NULL, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
    return path;
}

static void assert_settings(const char *path, const char *options, guint frames, const char *pattern)
{
    g_autoptr(Nvfp4Request) request = cosmos25_request(options);
    g_autoptr(GError) error = NULL;
    nvfp4_request_set_steps(request, 0);
    nvfp4_request_set_frames(request, frames);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(cosmos25_model(path), request, NULL, &error);
    g_assert_no_error(error);
    assert_matches_glob(nvfp4_job_get_settings(job), pattern);
}

static void test_variants(void)
{
    assert_settings(copy_as("base.pt", POST_TRAINED "_ema_bf16.pt"), NULL, 0,
                    "*:\"The video "
                    "captures*\"num-frames\":93,\"steps\":36,\"guidance\":7.0,\"schedule\":\"karras\"*\"window\":93}");
    assert_settings(
        copy_as("base.pt", "E21D2A49-4747-44C8-BA44-9F6F9243715F.pt"), NULL, 94,
        "*\"steps\":35,*\"native\",\"shift\":5.0*\"post-trained-14b\",\"window\":93,\"chunk\":77,\"overlap\":1}");
    assert_settings(BASE, "variant=Distilled", 5,
                    "*\"negative-prompt\":\"\",*\"steps\":4,\"guidance\":0.0,*\"window\":93}");
    assert_settings(FOLDER, "default-negative-prompt=false", 118,
                    "*\"negative-prompt\":\"\",*\"steps\":36,*\"window\":121}");
    assert_settings(FOLDER, NULL, 600, "*\"window\":93,\"chunk\":77,*");

    const char *choices = "*uuid*variant= to one of: pre-trained, post-trained-2b, post-trained-14b, distilled*";
    assert_setting_refused(BASE, request_of(NULL, 5), choices);
    assert_setting_refused(copy_as("base.pt", "00000000-4747-44c8-ba44-9f6f9243715f.pt"), request_of(NULL, 5), choices);
    assert_setting_refused(copy_as("action.pt", "bedc35da-1a54-4144-83db-6072c29b0fd9.pt"), request_of(NULL, 5),
                           "*one of: action*");
    assert_setting_refused(BASE, request_of("variant=action", 5), "*Use one of: pre-trained, *");
    assert_setting_refused(FOLDER, request_of("variant=distilled", 5), "*Use one of: predict.");
    const Result *overruled = make(copy_as("base.pt", POST_TRAINED ".pt"), request_of(SHORT, 1));
    assert_matches_glob(overruled->warnings->str, "*is post-trained-2b, but it will run as variant=distilled.\n");
}

static void test_converted_file(void)
{
    const char *source = copy_as("base.pt", POST_TRAINED "_ema_bf16.pt");
    const Result *original = make(source, request_of("window=5", 5));
    for (Nvfp4Layout layout = NVFP4_LAYOUT_COMFY; layout <= NVFP4_LAYOUT_MODELOPT; layout++) {
        g_autoptr(Nvfp4Context) context = nvfp4_context_new();
        g_autoptr(Nvfp4ConvertOptions) options = nvfp4_convert_options_new();
        g_autoptr(GError) error = NULL;
        const char *converted = scratch_path("mine.safetensors");
        nvfp4_convert_options_set_layout(options, layout);
        nvfp4_convert_options_include(options, "*crossattn_proj.0"); /* whose shape gives a size */
        nvfp4_convert(context, source, converted, options, NULL, &error);
        g_assert_no_error(error);
        assert_settings(converted, NULL, 5, "*\"karras\"*\"variant\":\"post-trained-2b\"*");
        const Result *result = make(converted, request_of("window=5", 5));
        g_assert_false(same_frames(result, original));
        /* Another seed gives less than 15 dB. */
        g_assert_cmpfloat(worst_db(result->frames->data, original->frames->data, original->frames->len, FRAME), >, 25);
    }
}

static void test_refusals(void)
{
    Nvfp4Request *request = request_of(SHORT, 5);
    nvfp4_request_set_guidance(request, 3);
    assert_setting_refused(BASE, request, "*distilled*cannot use guidance*");
    nvfp4_request_set_size(request = request_of(NULL, 5), 1936, 16);
    assert_setting_refused(FOLDER, request, "*1936x16. Use sides of up to 1920.");
    nvfp4_request_set_size(request, 40, 16);
    assert_setting_refused(FOLDER, request, "*multiples of 16*");
    nvfp4_request_set_task(request = request_of(NULL, 5), NVFP4_TASK_CONTINUE);
    assert_setting_refused(FOLDER, request, "task=continue needs a video*");
    add_init(request = request_of(NULL, 1), 1, 0);
    assert_setting_refused(FOLDER, request, "*would be the only frame*");
    assert_setting_refused(FOLDER, request_of("window=600", 600), "*set a window of up to 509.");
    assert_setting_refused(FOLDER, request_of("window=9,chunk=10", 20), "*chunk is more than the window of 9*");
    assert_setting_refused(FOLDER, request_of("window=5,overlap=5", 20), "*none would be new*");
    assert_setting_refused(FOLDER, request_of("window=5.5", 20), "*not a whole number*");
    assert_setting_refused(FOLDER, request_of("actions=arm.json", 5), "This model takes no actions*");
    assert_setting_refused(FOLDER, request_of("windows=5", 5), "*takes: variant, default-negative-prompt, window, *");
    const Result *with_sound = run_model(cosmos25_model(FOLDER), request_of(NULL, 5), TRUE);
    g_assert_error(with_sound->error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING);
}

static void test_wrong_components(void)
{
    static const struct {
        Nvfp4Component component;
        const char *path, *pattern;
    } mistakes[] = {
        {NVFP4_COMPONENT_VAE, COSMOS3 "/nano/vae", "The VAE in * makes 48 channels*"},
        {NVFP4_COMPONENT_VAE, ACTION, "*action.pt is not the Wan2.1 VAE*"},
        {NVFP4_COMPONENT_TEXT_ENCODER, FIXTURES "/text/qwen2.5-vl", "*the transformer reads 96 for each token*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(mistakes); i++) {
        Nvfp4Model *model = cosmos25_model(BASE);
        nvfp4_model_set_component(model, mistakes[i].component, mistakes[i].path);
        assert_fails(model, request_of(SHORT, 5), NVFP4_ERROR_BAD_MODEL, mistakes[i].pattern);
    }
}

static const Result *continued(int pictures, int first, guint frames)
{
    Nvfp4Request *request = request_of(SHORT, frames);
    add_init(request, pictures, first);
    return make(BASE, request);
}

static void test_end_of_init(void)
{
    const Result *five = continued(5, 10, 6);
    g_assert_true(same_frames(continued(13, 2, 6), five));
    g_assert_false(same_frames(continued(5, 9, 6), five));
    const Result *three = continued(3, 10, 6);
    g_assert_true(same_frames(three, continued(1, 12, 6)));
    g_assert_true(same_frames(continued(8, 5, 5), continued(1, 12, 5)));
    assert_matches_glob(three->warnings->str, "*last frame alone.\n");
}

/* The same as a clip that gets the other's frames as its init input, without the frames that it repeats. */
static void test_chain(void)
{
    g_autoptr(Nvfp4Chain) chain = nvfp4_chain_new();
    Nvfp4Request *request = request_of(SHORT, 6), *by_hand = request_of(SHORT, 9);
    nvfp4_request_set_chain(request, chain);
    add_init(by_hand, 6, 0)->pixels = make(BASE, request)->frames->data;
    nvfp4_request_set_frames(request, 4);
    const Result *second = make(BASE, request);
    assert_as_planned(second);
    g_assert_cmpmem(second->frames->data, second->frames->len, make(BASE, by_hand)->frames->data + 5 * FRAME,
                    4 * FRAME);
}

static void count_preview(const Nvfp4Preview *preview, gpointer data)
{
    g_assert_cmpint(preview->width, ==, WIDTH / 8);
    g_string_append_printf(data, "%d/%d:%d ", preview->step, preview->steps, preview->pictures);
}

static void test_windows_with_previews(void)
{
    Nvfp4Request *request = request_of(SHORT ",overlap=5", 12);
    const Result *plain = make(BASE, request);
    g_autoptr(GString) previews = g_string_new(NULL);
    nvfp4_request_set_preview_func(request, count_preview, previews);
    nvfp4_request_set_threads(request, 3);
    const Result *watched = make(BASE, request);
    g_assert_cmpstr(previews->str, ==, "1/2:3 2/2:3 1/2:1 2/2:1 ");
    g_assert_true(same_frames(watched, plain));
    assert_as_planned(watched);
}

static Nvfp4Request *with_actions(const char *json, guint frames)
{
    const char *path = scratch_path("arm.json");
    g_autofree char *options = g_strconcat("actions=", path, NULL);
    write_in(path, NULL, json, -1);
    Nvfp4Request *request = request_of(options, frames);
    add_init(request, -1, 0);
    return request;
}

static void test_action_files(void)
{
    const Result *listed =
        make(ACTION, with_actions("\xef\xbb\xbf[[20, 0, 0, 0, 0, 0, 0.5],\r\n[0, 10, 0, 0, 0, 0, 1]]", 0));
    g_assert_cmpuint(listed->promised_frames, ==, 3);
    const char *poses =
        "{\"state\": [[0,0,0,0,0,0], [1,0,0,0,0,0], [1,0.5,0,0,0,0]], \"continuous_gripper_state\": [0,0.5,1]}";
    g_assert_true(same_frames(make(ACTION, with_actions(poses, 0)), listed));
    const Result *other = make(ACTION, with_actions("[[0, 0, 0, 0, 0, 0, 0]]", 3));
    g_assert_false(same_frames(other, listed));
    assert_matches_glob(other->warnings->str, "The 1 actions make 2 frames*zeros follow*");

    assert_setting_refused(ACTION, with_actions("[]", 0), "*must be a JSON list of 1 to*");
    assert_setting_refused(ACTION, with_actions("[[1, 2, 3, 4, 5, 6, 7], [1]]", 0),
                           "*action 2 of 2 must be a list of 7*");
    assert_setting_refused(ACTION, with_actions("{\"state\": [[0,0,0,0,0,0], [1,0,0,0,0,0]]}", 0), "*item 1 of*");
    assert_setting_refused(ACTION, request_of(NULL, 5), "*options=actions=FILE*");
    assert_setting_refused(ACTION, request_of("actions=" COSMOS25 "/arm.json", 5), "Actions start from one picture*");
}

typedef struct {
    guint64 tensors, parameters;
} Count;

static void count_group(Count *count, const WeightGroup *group)
{
    count->tensors += group->bindings ? group->bindings->len : 0;
    count->parameters += group->size / 2;
}

static void assert_consumed(const char *table, guint64 tensors, guint64 parameters)
{
    const Checkpoint *checkpoint = open_ok(write_hollow(table, "model.safetensors"), "");
    g_autoptr(GError) error = NULL;
    Cosmos25Config config;
    cosmos25_config_measure(&config, checkpoint, &error);
    g_assert_no_error(error);
    Binder binder = cosmos25_binder_start(&config, checkpoint, &(LayoutOverrides){0});
    Cosmos25Transformer *t = cosmos25_transformer_bind(&binder, &config);
    binder_finish(&binder, &error);
    g_assert_no_error(error);

    Count count = {0};
    count_group(&count, &t->stem.patch_group);
    count_group(&count, &t->stem.time_group);
    count_group(&count, &t->stem.text_group);
    count_group(&count, &t->final_group);
    for (int i = 0; i < config.blocks; i++) {
        count_group(&count, &t->blocks[i].group);
        count_group(&count, &t->blocks[i].context_group);
    }
    g_assert_cmpuint(count.tensors, ==, tensors);
    g_assert_cmpuint(count.parameters, ==, parameters);
    cosmos25_transformer_free(t);
}

static void test_real_tables(void)
{
    assert_consumed("2b", 569, 2059174912);
    assert_consumed("14b", 729, 14368047104);
}

/* The default clip, of 84,480 tokens. A plan is made apart from a job, which would ask the machine for the memory. */
static void test_real_plan(gconstpointer table)
{
    const guint64 limit = G_GUINT64_CONSTANT(14) << 30; /* what a card of 16 GB has to spare */
    Nvfp4Model *model = hollow_model(table);
    g_autoptr(Nvfp4Request) request = cosmos25_request("variant=pre-trained");
    g_autoptr(GError) error = NULL;
    nvfp4_request_set_size(request, 0, 0);
    nvfp4_request_set_frames(request, 0);
    Run run = {.request = request};
    Plan plan = {0};
    if (nvfp4_model_describe(model, NULL, &error) && settings_resolve(request, model, &error) &&
        model_load(model, &request->layout, NULL, &error) &&
        (run.device = device_open(model->context, request, &error)) &&
        (run.data = model->family->prepare(model->state, request, NULL, &error))) {
        run.program = model->family->generate;
        run_plan(&run, limit, &plan, NULL, &error);
        model->family->free_clip(run.data);
        run.device->close(run.device);
    }
    g_assert_no_error(error);
    for (Nvfp4Phase phase = NVFP4_PHASE_ENCODE; phase <= NVFP4_PHASE_DECODE; phase++)
        g_test_message("phase %d: %" G_GUINT64_FORMAT " MiB, of which %" G_GUINT64_FORMAT " are not weights", phase,
                       plan.usage.peak[phase] >> 20, plan.usage.arena[phase] >> 20);
    g_assert_cmpint(request->width * request->height * request->frames, ==, 1280 * 704 * 93);
    g_assert_cmpuint(usage_peak(&plan.usage), <=, limit);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/variants", test_variants);
    g_test_add_func("/converted-file", test_converted_file);
    g_test_add_func("/refusals", test_refusals);
    g_test_add_func("/wrong-components", test_wrong_components);
    g_test_add_func("/end-of-init", test_end_of_init);
    g_test_add_func("/chain", test_chain);
    g_test_add_func("/windows-with-previews", test_windows_with_previews);
    g_test_add_func("/action-files", test_action_files);
    g_test_add_func("/real/tables", test_real_tables);
    g_test_add_data_func("/real/plan/2b", "2b", test_real_plan);
    g_test_add_data_func("/real/plan/14b", "14b", test_real_plan);
    return g_test_run();
}
