engine_sources += files(
  'clip.c',
  'config.c',
  'mage.c',
  'modulation.c',
  'pcg.c',
  'pictures.c',
  'prompt.c',
  'recipe.c',
  'transformer.c',
  'watermark.c',
  'xpo3_header.c',
)
