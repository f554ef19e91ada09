engine_deps += dependency('libzip', version: '>= 1.7', include_type: 'system')

engine_sources += files(
  'archive.c',
  'checkpoint.c',
  'config.c',
  'container.c',
  'dtype.c',
  'file.c',
  'folder.c',
  'gather.c',
  'header.c',
  'json.c',
  'json_cursor.c',
  'json_hazards.c',
  'pickle.c',
  'safetensors.c',
  'state_dict.c',
  'tensor_file.c',
  'torch.c',
  'torch_legacy.c',
  'unfinished.c',
)
