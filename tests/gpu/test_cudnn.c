/* The real cuDNN must find an engine for each graph of a real-size job, on each target. It needs no GPU for that, only
 * a description of one. Everything else is emulated, and nothing is computed. */
#include <dlfcn.h>

#include "cuda/dnn_graph.h"
#include "emulated.h"
#include "real_size.h"

typedef struct {
    const char *name;
    int major, minor, multiprocessors, shared_memory, threads, blocks, l2_megabytes;
} Target;

/* From data sheets, not from cuDNN on those GPUs. */
static const Target targets[] = {
    {"sm_120", 12, 0, 170, 101376, 1536, 24, 96},  {"sm_80", 8, 0, 108, 166912, 2048, 32, 40},
    {"sm_89", 8, 9, 128, 101376, 1536, 24, 72},    {"sm_90", 9, 0, 132, 232448, 2048, 32, 50},
    {"sm_100", 10, 0, 148, 232448, 2048, 32, 126}, {"sm_121", 12, 1, 48, 101376, 1536, 24, 24},
};

static Dnn real;
static Descriptor properties, uncompiled_plan;

#define FIND(member, symbol) g_assert_nonnull(real.member = (__typeof__(symbol) *)dlsym(library, #symbol))

static void load_real_cudnn(void)
{
    g_assert_nonnull(dlopen(STUB_DRIVER, RTLD_NOW));
    void *library = dlopen("libcudnn.so.9", RTLD_NOW);
    g_assert_nonnull(library);
    FIND(error_name, cudnnGetErrorString);
    FIND(last_error, cudnnGetLastErrorString);
    FIND(create, cudnnBackendCreateDescriptor);
    FIND(destroy, cudnnBackendDestroyDescriptor);
    FIND(set, cudnnBackendSetAttribute);
    FIND(get, cudnnBackendGetAttribute);
    FIND(finalize, cudnnBackendFinalize);
}

static void describe_target(const Target *t)
{
    g_autofree char *json = g_strdup_printf(
        "{\"deviceVer\":%d,\"multiProcessorCount\":%d,\"warpSize\":32,\"maxSharedMemoryPerBlock\":49152,"
        "\"maxSharedMemoryPerBlockOptin\":%d,\"oversizedSharedMemoryPerBlock\":0,\"reservedSharedMemoryPerBlock\":1024,"
        "\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":%d,\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":%d,"
        "\"regsPerBlock\":65536,\"totalGlobalMem\":25769803776,\"smClockRateKHz\":1900000,\"l2CacheSize\":%d,"
        "\"maxBlockSize\":[1024,1024,64],\"memClockRateKHz\":3000000,\"memoryBusWidth\":512,"
        "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,\"pciDeviceId\":0,\"isTccDriver\":0,"
        "\"cudaDeviceId\":0,\"driverVer\":13000,\"deviceName\":\"%s\"}",
        100 * t->major + 10 * t->minor, t->multiprocessors, t->shared_memory, t->blocks, t->threads,
        t->l2_megabytes << 20, t->name);
    g_assert_cmpint(real.create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties), ==, 0);
    g_assert_cmpint(
        real.set(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, (int64_t)strlen(json), json),
        ==, 0);
    g_assert_cmpint(real.finalize(properties), ==, 0);
}

/* Gives the description wherever cuDNN would ask a handle about its GPU. */
static cudnnStatus_t set_without_handle(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                        cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        return real.set(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                        &properties);
    if (name == CUDNN_ATTR_ENGINEHEUR_MODE)
        real.set(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &properties);
    return type == CUDNN_TYPE_HANDLE ? CUDNN_STATUS_SUCCESS : real.set(descriptor, name, type, count, values);
}

/* An engine that is compiled at run time gets as far as loading its code, which the stub driver cannot do. */
static cudnnStatus_t finalize_without_driver(Descriptor descriptor)
{
    cudnnStatus_t status = real.finalize(descriptor);
    char reason[MESSAGE_SIZE] = "";
    if (status != CUDNN_STATUS_SUCCESS)
        real.last_error(reason, sizeof reason);
    if (*reason && !strstr(reason, "(34)"))
        g_test_message("%s: %s", real.error_name(status), reason);
    uncompiled_plan = strstr(reason, "cuLibraryLoadData") && strstr(reason, "(34)") ? descriptor : NULL;
    return uncompiled_plan ? CUDNN_STATUS_SUCCESS : status;
}

static cudnnStatus_t get_without_driver(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                        cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *values)
{
    return descriptor == uncompiled_plan ? CUDNN_STATUS_SUCCESS : real.get(descriptor, name, type, room, count, values);
}

static cudnnStatus_t skip_execution(G_GNUC_UNUSED cudnnHandle_t handle, G_GNUC_UNUSED Descriptor plan,
                                    G_GNUC_UNUSED Descriptor pack)
{
    return CUDNN_STATUS_SUCCESS;
}

static CachedVerdict trust_all(G_GNUC_UNUSED VerdictCache *cache, const char *key)
{
    if (g_str_has_prefix(key, "cuDNN"))
        g_test_message("%s", key);
    return VERDICT_PASSED;
}

static void *skip_upload(G_GNUC_UNUSED Device *device)
{
    return NULL;
}

static void fail_on_warning(const char *text, G_GNUC_UNUSED void *data)
{
    g_error("%s", text);
}

/* The second frame has the last new shapes. */
static gboolean lend_two_frames(Nvfp4Frame *frame, gpointer pixels)
{
    frame->planes[0] = pixels;
    frame->strides[0] = 3 * (gsize)frame->width;
    return frame->index < 2;
}

static void test_target(Fixture *f, gconstpointer data)
{
    const Target *target = data;
    describe_target(target);
    *stand_in_machine() = (Machine){1,         target->major,   target->minor,          target->multiprocessors,
                                    80L << 30, .driver = 13000, .cudnn = CUDNN_VERSION, .idle = true};
    OpenGpu *gpu = gpus_open(&f->context->gpus, 0, NULL);
    Dnn *dnn = gpu->gpu->dnn;
    dnn->error_name = real.error_name;
    dnn->last_error = real.last_error;
    dnn->create = real.create;
    dnn->destroy = real.destroy;
    dnn->set = set_without_handle;
    dnn->get = get_without_driver;
    dnn->finalize = finalize_without_driver;
    dnn->execute = skip_execution;

    VerdictCache cache = {.recall = trust_all};
    for (int i = 0; i <= g_test_thorough(); i++) {
        RealSize size = i ? real_super : real_nano;
        size.layers = 2;
        g_autofree char *folder = write_real_size(f->request, &size);
        nvfp4_request_set_steps(f->request, 1);
        nvfp4_request_set_guidance(f->request, 1);
        Device *device = gpu_open_device(gpu, &cache, NULL);
        device->stage = skip_upload;
        device->warn = fail_on_warning;
        guint8 *pixels = g_malloc(1280L * 720 * 3);
        nvfp4_request_set_output(f->request, NVFP4_FORMAT_RGB, lend_two_frames, lend_two_frames, pixels);
        g_autoptr(GError) error = NULL;
        run_on(f, folder, device, &error);
        g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
        g_assert_cmpuint(device->paths_taken, ==, PATH_CUDNN_ATTENTION | PATH_CUDNN_CONV);
        device->close(device);
        g_free(pixels);
    }
    restart(f);
    real.destroy(properties);
}

int main(int argc, char **argv)
{
    emulated_test_init(&argc, &argv);
    load_real_cudnn();
    for (gsize i = 0; i < (g_test_thorough() ? G_N_ELEMENTS(targets) : 1); i++) {
        g_autofree char *path = g_strconcat("/", targets[i].name, NULL);
        add_test(path, &targets[i], test_target);
    }
    return g_test_run();
}
