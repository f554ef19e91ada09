engine_sources += files(
  'cosmos3/actions.c',
  'cosmos3/clip.c',
  'cosmos3/config.c',
  'cosmos3/cosmos3.c',
  'cosmos3/feed.c',
  'cosmos3/guidance.c',
  'cosmos3/prompt.c',
  'cosmos3/recipe.c',
  'cosmos3/transformer.c',
  'families.c',
)
subdir('cosmos')
subdir('cosmos25')
subdir('h3')
subdir('mage')
