/* Each name is a transformer in one file. Its size counts the text encoder and the two VAEs that come with it. */
#include "hub/registry.h"

#define H3(name, megabytes, file) RUNS(name, "MiniMax H3", (megabytes) + 21500, file ".safetensors")
#define COMFY_ORG "Comfy-Org/MiniMax-H3/diffusion_models/minimax_h3_"

const RegistryEntry h3_entries[] = {
    H3("minimax-h3-fl2va-nvfp4", 12529, "Abiray/Minimax-H3-nvfp4-INT4-INT8-Convrot/MiniMax_H3_FL2VA_pruned_nvfp4"),
    H3("minimax-h3-fl2va-int8", 20970, COMFY_ORG "fl2va_pruned_int8_convrot"),
    H3("minimax-h3-ref2va-int8", 20970, COMFY_ORG "ref2va_pruned_int8_convrot"),
    H3("minimax-h3-fl2va", 40226, COMFY_ORG "fl2va_pruned_bf16"),
    H3("minimax-h3-ref2va", 40226, COMFY_ORG "ref2va_pruned_bf16"),
    {.address = NULL},
};
