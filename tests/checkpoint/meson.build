checkpoint_writer = static_library('checkpoint-writer', 'writer.c', dependencies: engine_test_dep)
foreach name : ['folders', 'properties', 'torch']
  program = executable('checkpoint-' + name, f'test_@name@.c', link_with: checkpoint_writer, dependencies: engine_test_dep)
  test('checkpoint-' + name, program, env: test_env, protocol: 'tap', suite: 'checkpoint', timeout: 300)
endforeach

# Each target, with its sources and the number of damaged copies that its test tries.
fuzz_targets = {
  'config': [['config.c', 'configs.c'], 500],
  'container': [['container.c'], 2000],
  'job': [['job.c', 'configs.c'], 100],
  'pickle': [['pickle.c'], 2000],
  'safetensors': [['safetensors.c'], 2000],
  'tokenizer': [['tokenizer.c'], 2000],
}
fuzz_harness = static_library('fuzz-harness', '../fuzz/harness.c', dependencies: engine_internal_dep)
foreach name, target : fuzz_targets
  sources = []
  foreach source : target[0]
    sources += '../fuzz' / source
  endforeach
  common = {'link_with': fuzz_harness, 'dependencies': [engine_internal_dep, selection_dep]}
  test('damaged-' + name, executable('damaged-' + name, '../fuzz/mutate.c', sources, kwargs: common),
    args: target[1].to_string(), env: test_env, protocol: 'tap', suite: 'checkpoint', timeout: 300,
  )
  if '-fsanitize=fuzzer-no-link' in get_option('c_args')
    executable('fuzz-' + name, '../fuzz/libfuzzer.c', sources, link_args: '-fsanitize=fuzzer', kwargs: common)
  endif
endforeach
