engine_sources += files(
  'noise.c',
  'sampler.c',
  'schedule.c',
)
