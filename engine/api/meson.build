engine_sources += files(
  'approximations.c',
  'check.c',
  'fetch.c',
  'job.c',
  'loras.c',
  'model.c',
  'model_files.c',
  'record.c',
  'screen.c',
  'settings.c',
)
