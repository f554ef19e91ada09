# Every program that calls g_test_run() depends on this.
wrap_args = []
foreach name : ['init', 'add_func', 'add_data_func', 'add_data_func_full', 'add_vtable', 'run']
  wrap_args += '-Wl,--wrap=g_test_' + name
endforeach
selection_dep = declare_dependency(
  link_with: static_library('selection', 'selection.c', dependencies: gio_dep),
  link_args: wrap_args,
  dependencies: gio_dep,
)

test('selection', executable('test-selection', 'test_selection.c', dependencies: selection_dep), protocol: 'tap')
