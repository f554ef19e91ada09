engine_sources += files(
  'check.c',
  'job.c',
  'model.c',
  'settings.c',
)
