/* Microsoft withdrew its repositories. Comfy-Org's files are byte for byte the same. */
#include "hub/registry.h"

const RegistryEntry mage_entries[] = {
    RUNS("mage-flow-turbo", "MIT", 8232, "Comfy-Org/Mage-Flow/diffusion_models/mage_flow_turbo_bf16.safetensors"),
    RUNS("mage-flow-edit-turbo", "MIT", 8232,
         "Comfy-Org/Mage-Flow/diffusion_models/mage_flow_edit_turbo_bf16.safetensors"),
    RUNS("mage-flow-edit-turbo-xpo3", NULL, 4650,
         "ajh-code/Mage-Flow-Edit-Turbo-XPO3-NVFP4/Mage-Flow-Edit-Turbo-XPO3-NVFP4.safetensors"),
    {.address = NULL},
};
