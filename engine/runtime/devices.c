#include "runtime/devices.h"

#include "cpu/cpu.h"
#include "runtime/error.h"

Device *device_open(Nvfp4Context *context, const Nvfp4Request *request, GError **error)
{
    g_autofree char *name = g_strstrip(g_ascii_strdown(request->device ? request->device : "auto", -1));
    if (g_regex_match_simple("^cuda(:[0-9]{1,3})?$", name, 0, 0)) {
        fail(error, NVFP4_ERROR_NOT_FOUND, "device=%s needs the CUDA back end, which this build lacks. Use device=cpu.",
             name);
        return NULL;
    }
    if (!g_str_equal(name, "auto") && !g_str_equal(name, "cpu")) {
        fail(error, NVFP4_ERROR_BAD_SETTING, "device=\"%.80s\" is unknown. Use auto, cpu, cuda or cuda:N.", name);
        return NULL;
    }
    Device *device = context->pool ? cpu_open(context->pool, (int)request->threads, isa_detect()) : NULL;
    if (!device)
        fail(error, NVFP4_ERROR_OUT_OF_MEMORY, "There is no memory to start the CPU back end. Close other programs.");
    return device;
}
