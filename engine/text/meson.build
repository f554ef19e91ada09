engine_sources += files(
  'bpe.c',
  'decoder.c',
  'embedding.c',
  'rope.c',
  'tokenizer.c',
  'tokenizer_added.c',
  'tokenizer_json.c',
  'tokenizer_match.c',
  'tokenizer_normalize.c',
  'tokenizer_split.c',
  'tokenizer_vocab.c',
)
