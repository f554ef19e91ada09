#include "runtime/devices.h"

#include "cpu/cpu.h"
#include "runtime/error.h"
#include "runtime/self_check.h"

#define GPU_PREFIX "cuda:"

/* Left free on a GPU, for the kernels that the driver and the libraries load as they are first used. */
static const guint64 library_headroom = 768 << 20;

gboolean device_ok(const Device *device, GError **error)
{
    static const Nvfp4Error codes[] = {
        [DEVICE_OUT_OF_MEMORY] = NVFP4_ERROR_OUT_OF_MEMORY,
        [DEVICE_UNUSABLE] = NVFP4_ERROR_NOT_FOUND,
        [DEVICE_LOST] = NVFP4_ERROR_DEVICE_LOST,
    };
    return device->state == DEVICE_WORKING || fail(error, codes[device->state], "%s", device->fault);
}

static void free_info(gpointer data)
{
    DeviceInfo *info = data;
    g_free(info->name);
    g_free(info->description);
    g_free(info);
}

static void add_info(GPtrArray *list, DeviceInfo info)
{
    g_ptr_array_add(list, g_memdup2(&info, sizeof info));
}

static char *describe_gpu(const GpuInfo *info)
{
    GString *text = g_string_new(info->identity);
    const char *const lines[] = {info->details, info->cudnn_problem, info->caution};
    for (gsize i = 0; i < G_N_ELEMENTS(lines); i++)
        if (*lines[i])
            g_string_append_printf(text, "\n%s", lines[i]);
    return g_string_free(text, FALSE);
}

GPtrArray *devices_list(Nvfp4Context *context)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(free_info);
    add_info(list,
             (DeviceInfo){g_strdup("cpu"),
                          g_strdup_printf("%u processors, %s", g_get_num_processors(), isa_name(isa_detect())), TRUE});
    g_autoptr(GError) absence = NULL;
    int count = gpus_count(&context->gpus, &absence);
    if (absence)
        add_info(list, (DeviceInfo){g_strdup("cuda"), g_strdup(absence->message), FALSE});
    for (int ordinal = 0; ordinal < count; ordinal++) {
        g_autoptr(GError) error = NULL;
        const OpenGpu *gpu = gpus_open(&context->gpus, ordinal, &error);
        add_info(list, (DeviceInfo){g_strdup_printf(GPU_PREFIX "%d", ordinal),
                                    gpu ? describe_gpu(&gpu->info) : g_strdup(error->message), gpu != NULL});
    }
    return list;
}

static int ordinal_in(const char *name)
{
    return g_str_has_prefix(name, GPU_PREFIX) ? (int)g_ascii_strtoll(name + strlen(GPU_PREFIX), NULL, 10) : 0;
}

static gboolean read_allowed_paths(unsigned *paths, GError **error)
{
    const char *setting = g_getenv("NVFP4_CUDA_DISABLE");
    g_auto(GStrv) names = g_strsplit(setting ? setting : "", ",", -1);
    *paths = ALL_PATHS;
    for (char **name = names; *name; name++) {
        unsigned path = 1;
        while (path & ALL_PATHS && !g_str_equal(g_strstrip(*name), path_name(path)))
            path <<= 1;
        if (!(path & ALL_PATHS))
            return fail(error, NVFP4_ERROR_BAD_SETTING,
                        "NVFP4_CUDA_DISABLE names \"%.80s\". Use a list of fp4, cudnn-attention, cudnn-conv, "
                        "int8-attention and fp8-attention.",
                        *name);
        *paths &= ~path;
    }
    return TRUE;
}

static void pass_on_warning(const char *text, void *request)
{
    request_notify(request, NVFP4_NOTICE_WARNING, "%s", text);
}

static Device *open_gpu(Nvfp4Context *context, const Nvfp4Request *request, int ordinal, gboolean checked,
                        GError **error)
{
    unsigned allowed;
    OpenGpu *gpu = read_allowed_paths(&allowed, error) ? gpus_open(&context->gpus, ordinal, error) : NULL;
    if (!gpu)
        return NULL;
    if (checked && *gpu->info.caution)
        request_notify(request, NVFP4_NOTICE_WARNING, "%s", gpu->info.caution);
    if (checked && *gpu->info.cudnn_problem && allowed & (PATH_CUDNN_ATTENTION | PATH_CUDNN_CONV))
        request_notify(request, NVFP4_NOTICE_INFO, "Attention and convolutions use slower kernels. %s",
                       gpu->info.cudnn_problem);
    unsigned paths = gpu->info.paths & allowed;
    if (checked && !self_check(gpu, request, &paths, error))
        return NULL;
    Device *device = gpu_open_device(gpu, checked ? gpu->verdicts : NULL, error);
    if (device) {
        device->paths = paths;
        device->warn = pass_on_warning;
        device->warn_data = (void *)request;
    }
    return device;
}

static Device *open_cpu(Nvfp4Context *context, const Nvfp4Request *request, GError **error)
{
    Device *device = context->pool ? cpu_open(context->pool, (int)request->threads, isa_detect()) : NULL;
    if (!device)
        fail(error, NVFP4_ERROR_OUT_OF_MEMORY, "There is no memory to start the CPU back end. Close other programs.");
    return device;
}

/* In lower case, for g_free(). */
static char *read_name(const Nvfp4Request *request, GError **error)
{
    g_autofree char *name = g_strstrip(g_ascii_strdown(request->device ? request->device : "auto", -1));
    if (g_regex_match_simple("^(auto|cpu|cuda(:[0-9]{1,3})?)$", name, G_REGEX_RAW, 0))
        return g_steal_pointer(&name);
    fail(error, NVFP4_ERROR_BAD_SETTING, "device=\"%.80s\" is unknown. Use auto, cpu, cuda or cuda:N.", name);
    return NULL;
}

gboolean device_check_name(const Nvfp4Request *request, GError **error)
{
    g_autofree char *name = read_name(request, error);
    return name != NULL;
}

static Device *open_named(Nvfp4Context *context, const Nvfp4Request *request, gboolean checked, GError **error)
{
    g_autofree char *name = read_name(request, error);
    if (!name)
        return NULL;
    if (g_str_equal(name, "cpu"))
        return open_cpu(context, request, error);
    g_autoptr(GError) problem = NULL;
    /* A GPU that is faulty or full may serve after an update, a restart or a wait, and a CPU would take days. */
    if (g_str_equal(name, "auto") && !gpus_have(&context->gpus, 0, &problem)) {
        request_notify(request, NVFP4_NOTICE_INFO, "Using the CPU. %s", problem->message);
        return open_cpu(context, request, error);
    }
    Device *device = open_gpu(context, request, ordinal_in(name), checked, &problem);
    if (!device)
        fail(error, problem->code, "device=%s cannot be used. %s Or use device=cpu.", name, problem->message);
    return device;
}

Device *device_open(Nvfp4Context *context, const Nvfp4Request *request, GError **error)
{
    return open_named(context, request, TRUE, error);
}

Device *device_open_unchecked(Nvfp4Context *context, const Nvfp4Request *request, GError **error)
{
    return open_named(context, request, FALSE, error);
}

static OpenGpu *gpu_of(Nvfp4Context *context, const Device *device)
{
    return device->upload ? gpus_find(&context->gpus, ordinal_in(device->name)) : NULL;
}

guint64 device_free_memory(Nvfp4Context *context, const Device *device)
{
    OpenGpu *gpu = gpu_of(context, device);
    if (!gpu)
        return context_free_memory(context);
    /* Where memory is unified, CUDA counts the system's file cache as taken, and our own weight files fill that. */
    gboolean unified = gpu->info.unified_memory;
    guint64 total = unified ? context_free_memory(context) : gpu->module->memory(gpu->gpu);
    guint64 taken = library_headroom + (unified ? 0 : gpu->reserved);
    return total - MIN(total, taken);
}

void device_reserve(Nvfp4Context *context, const Device *device, gint64 bytes)
{
    OpenGpu *gpu = gpu_of(context, device);
    *(gpu && !gpu->info.unified_memory ? &gpu->reserved : &context->reserved) += (guint64)bytes;
}
