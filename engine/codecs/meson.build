engine_sources += files(
  'wan_config.c',
  'wan_decoder.c',
  'wan_layers.c',
)
subdir('oobleck')
