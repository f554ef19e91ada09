engine_sources += files(
  'context.c',
  'devices.c',
  'error.c',
  'exec.c',
  'gpus.c',
  'options.c',
  'output.c',
  'request.c',
  'self_check.c',
  'verdicts.c',
  'weights.c',
)
