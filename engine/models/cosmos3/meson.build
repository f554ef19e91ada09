engine_sources += files(
  'actions.c',
  'clip.c',
  'config.c',
  'cosmos3.c',
  'feed.c',
  'guidance.c',
  'prompt.c',
  'recipe.c',
  'sampling.c',
  'sequence.c',
  'transformer.c',
)
