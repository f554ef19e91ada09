engine_sources += files(
  'checkpoint.c',
  'config.c',
  'file.c',
  'json.c',
  'safetensors.c',
  'tensor_file.c',
)
