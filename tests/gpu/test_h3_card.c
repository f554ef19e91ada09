/* The plan for H3's native size with a turbo LoRA, on an emulated 16 GB card. */
#include "emulated.h"
#include "published.h"
#include "runtime/context.h"
#include "tiny.h"

#define GIB(bytes) ((double)(bytes) / (1 << 30))

static gboolean refuse_sound(G_GNUC_UNUSED const Nvfp4Sound *sound, G_GNUC_UNUSED gpointer data)
{
    return FALSE;
}

static void test_card(Fixture *f, gconstpointer data)
{
    const char *models = scratch_folder();
    for (RealFile which = REAL_TEXT_ENCODER; which <= REAL_AUDIO_VAE; which++)
        g_free(write_real_file(models, which, FALSE, NULL));
    g_autofree char *transformer = write_real_file(models, GPOINTER_TO_INT(data), FALSE, NULL);
    g_autofree char *lora = write_real_file(models, REAL_TURBO_LORA, FALSE, NULL);
    g_autofree char *prompt = g_strnfill(2000, '7'); /* each digit is a token */
    Machine *machine = stand_in_machine();
    machine->multiprocessors = 84;
    machine->memory = 15L << 30; /* the driver and a desktop take about 1 GiB */
    skip_self_check(f, 0);

    g_autoptr(Nvfp4Model) model = nvfp4_model_new(f->context, transformer);
    nvfp4_model_set_component(model, NVFP4_COMPONENT_TOKENIZER, FIXTURES "/h3/model/tokenizer");
    nvfp4_request_set_prompt(f->request, prompt);
    nvfp4_request_set_size(f->request, 1344, 768);
    nvfp4_request_set_frames(f->request, 124);
    nvfp4_request_set_steps(f->request, 0);
    nvfp4_request_set_lora(f->request, lora);
    nvfp4_request_set_sound_func(f->request, refuse_sound, NULL);
    add_source(f->request, NVFP4_ROLE_INIT, NULL);
    add_source(f->request, NVFP4_ROLE_LAST, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, f->request, NULL, &error);
    g_assert_no_error(error);
    for (Nvfp4Phase phase = NVFP4_PHASE_ENCODE; phase <= NVFP4_PHASE_DECODE; phase++) {
        g_test_message("phase %d: %.2f GiB", phase, GIB(nvfp4_job_get_planned_memory(job, phase)));
        g_assert_cmpuint(nvfp4_job_get_planned_memory(job, phase), <, machine->memory - (512 << 20));
    }
    /* Weights go from their files to the card through small buffers, so the host holds only the pictures. */
    g_test_message("host: %.3f GiB", GIB(f->context->reserved));
    g_assert_cmpuint(f->context->reserved, <, 1 << 30);
    assert_matches_glob(nvfp4_job_get_settings(job), "*\"steps\":4,*\"shift\":6.0,*\"device\":\"cuda:0\"*");
}

int main(int argc, char **argv)
{
    emulated_test_init(&argc, &argv);
    add_test("/nvfp4", GINT_TO_POINTER(REAL_PRUNED_NVFP4), test_card);
    add_test("/int8", GINT_TO_POINTER(REAL_PRUNED_INT8), test_card);
    return g_test_run();
}
