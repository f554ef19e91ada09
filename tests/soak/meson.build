soak_program = {'include_directories': include_directories('../element'), 'dependencies': element_test_deps}
soak_support = static_library('soak-support', 'player.c', 'scenes.c',
  link_with: [element_support, element_families],
  kwargs: soak_program,
)
# glibc counts its threads' caches as in use, and cannot trim its other arenas whole. Both would look like slow leaks.
soak_env = element_env
soak_env.set('GLIBC_TUNABLES', 'glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1')
soak_test = {'depends': gst_plugin, 'env': soak_env, 'protocol': 'tap', 'timeout': 3600}

# Each program stands in for some functions of the libraries below it.
foreach name, stand_ins : {'soak': 'locks.c', 'memory': 'allocations.c'}
  program = executable('test-' + name, f'test_@name@.c', stand_ins,
    link_with: soak_support,
    export_dynamic: true,
    kwargs: soak_program,
  )
  test(name, program, suite: 'soak', kwargs: soak_test)
  test(name + '-long', program, args: ['-m', 'slow'], suite: 'long', kwargs: soak_test)
endforeach

test('tables',
  executable('test-tables', 'test_tables.c',
    include_directories: include_directories('../checkpoint'),
    link_with: checkpoint_writer,
    dependencies: engine_test_dep,
  ),
  env: test_env,
  protocol: 'tap',
  suite: 'soak',
  timeout: 600,
)
