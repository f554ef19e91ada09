/* Noise against torch, and the grids and UniPC against diffusers. */
#include <math.h>

#include "parity.h"
#include "sampling/sampler.h"

enum { STATE = 8 };

static Safetensors fixture;

static void test_noise(gconstpointer data)
{
    const char *seed = data;
    Noise noise = noise_start(g_ascii_strtoull(seed, NULL, 10));
    for (int draw = 0;; draw++) {
        g_autofree char *name = g_strdup_printf("noise/%s/%d", seed, draw);
        if (draw && !json_object_has_member(fixture.header, name))
            break;
        gsize size;
        const void *want = safetensors_tensor(&fixture, name, &size);
        g_autofree float *got = g_malloc(size);
        noise_draw(&noise, got, (gint64)(size / sizeof(float)));
        g_assert_cmpfloat(relative_error(got, want, size / sizeof(float)), <, 1e-6);
    }
    noise_clear(&noise);
}

typedef struct {
    Schedule schedule;
    GArray *end;
} Trajectory;

/* The velocity is x / 2 + sin(t / 200). */
static void follow_field(Exec *exec, void *data)
{
    Trajectory *trajectory = data;
    float start[STATE], ones[STATE];
    for (int i = 0; i < STATE; i++) {
        start[i] = 2.0f * (float)i / (STATE - 1) - 1;
        ones[i] = 1;
    }
    Tensor x = upload(exec, start, SHAPE(STATE)), one = upload(exec, ones, SHAPE(STATE));
    Tensor velocity = exec_tensor(exec, TYPE_F32, SHAPE(STATE));
    Sampler sampler = sampler_begin(exec, SOLVER_UNIPC, &trajectory->schedule, NULL, x);
    for (int step = 0; step < trajectory->schedule.steps; step++) {
        RUN(exec, combine, velocity, {{0.5f, x}, {sinf(trajectory->schedule.timesteps[step] / 200), one}});
        sampler_step(exec, &sampler, step, velocity);
    }
    download(exec, x, trajectory->end);
}

/* The tensor grid/KIND/SHIFT/STEPS holds the sigmas, the timesteps and the end of the trajectory. */
static void test_grid(gconstpointer name)
{
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    double shift = g_ascii_strtod(parts[2], NULL);
    int steps = (int)g_ascii_strtoll(parts[3], NULL, 10);
    g_autoptr(GArray) end = g_array_new(FALSE, FALSE, sizeof(float));
    Trajectory trajectory = {.end = end};
    if (g_str_equal(parts[1], "karras"))
        schedule_karras(&trajectory.schedule, steps, 1000, 0.147, 200);
    else if (g_str_equal(parts[1], "flow"))
        schedule_flow(&trajectory.schedule, steps, 1000, shift);
    else
        schedule_native(&trajectory.schedule, steps, 1000, shift);

    gsize size, bytes = steps * sizeof(float);
    const guint8 *sigmas = safetensors_tensor(&fixture, name, &size), *timesteps = sigmas + bytes + sizeof(float);
    g_assert_cmpmem(trajectory.schedule.sigmas, bytes + sizeof(float), sigmas, bytes + sizeof(float));
    g_assert_cmpmem(trajectory.schedule.timesteps, bytes, timesteps, bytes);
    run_on_device(follow_field, &trajectory);
    g_assert_cmpuint(end->len, ==, STATE);
    g_assert_cmpfloat(relative_error((float *)end->data, timesteps + bytes, STATE), <, 1e-4);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    fixture = safetensors_open(COSMOS3, "sampling.safetensors");
    g_test_add_data_func("/noise/one-block-size", "0", test_noise);
    g_test_add_data_func("/noise/ragged", "7", test_noise);
    g_test_add_data_func("/noise/short-and-wide-seed", "1099511627781", test_noise);
    g_autoptr(GList) names = json_object_get_members(fixture.header);
    for (GList *name = names; name; name = name->next) {
        g_autofree char *path = g_strconcat("/", name->data, NULL);
        if (g_str_has_prefix(path, "/grid/"))
            g_test_add_data_func(path, name->data, test_grid);
    }
    int status = g_test_run();
    safetensors_close(&fixture);
    return status;
}
