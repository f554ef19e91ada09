engine_sources += files(
  'binder.c',
  'modelopt.c',
)
