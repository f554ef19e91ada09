command_sources = files(
  'arguments.c',
  'check.c',
  'convert.c',
  'fetch.c',
  'inspect.c',
  'inspect_text.c',
  'main.c',
  'models.c',
  'progress.c',
)
