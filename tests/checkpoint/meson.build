checkpoint_writer = static_library('checkpoint-writer', 'writer.c', dependencies: engine_test_dep)
foreach name : ['folders', 'properties', 'torch']
  program = executable('checkpoint-' + name, f'test_@name@.c', link_with: checkpoint_writer, dependencies: engine_test_dep)
  test('checkpoint-' + name, program, env: test_env, protocol: 'tap', suite: 'checkpoint', timeout: 300)
endforeach
