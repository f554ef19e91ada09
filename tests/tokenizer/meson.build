foreach name : ['files', 'parity']
  program = executable('tokenizer-' + name, name + '.c', dependencies: [engine_internal_dep, selection_dep])
  test('tokenizer-' + name, program, env: test_env, protocol: 'tap', timeout: 120)
endforeach

executable('tokenizer-dump', 'dump.c', dependencies: engine_internal_dep)
