engine_sources += files(
  'cosmos3/config.c',
  'cosmos3/cosmos3.c',
  'cosmos3/prompt.c',
  'cosmos3/transformer.c',
  'families.c',
)
