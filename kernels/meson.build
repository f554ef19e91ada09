kernels_include = include_directories('.')
kernels_deps = [dependency('threads'), cc.find_library('m')]
kernels_args = {
  'include_directories': kernels_include,
  'override_options': ['optimization=3'],
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}

# Only these files get wider instructions, and routines.c chooses among them at run time. The generic ones are built
# for NEON already as plain C.
isa_files = {}
isa_args = {}
generic_args = {'c': []}
if host_machine.cpu_family() == 'x86_64'
  isa_folder = 'cpu/x86'
  isa_files = {
    'avx2': ['decode', 'int8', 'matmul', 'rows'],
    'avxvnni': ['int8'],
    'avx512': ['int8', 'matmul', 'rows'],
    'avx512vnni': ['int8'],
  }
  avx2_args = ['-mavx2', '-mfma', '-mf16c']
  avx512_args = avx2_args + ['-mavx512f', '-mavx512bw']
  generic_args += {'avx2': avx2_args, 'avx512': avx512_args}
  isa_args = generic_args + {'avxvnni': avx2_args + ['-mavxvnni'], 'avx512vnni': avx512_args + ['-mavx512vnni']}
elif host_machine.cpu_family() == 'aarch64'
  isa_folder = 'cpu/arm'
  isa_files = {'neon': ['decode', 'int8', 'matmul', 'rows'], 'dotprod': ['int8']}
  # GCC warns if the user's -mcpu names another version of the architecture.
  isa_args = {'neon': [], 'dotprod': ['-march=armv8.2-a+dotprod', '-Wno-error']}
endif

isa_libraries = []
foreach isa, names : isa_files
  sources = []
  foreach name : names
    sources += isa_folder / f'@name@_@isa@.c'
  endforeach
  isa_libraries += static_library('kernels_' + isa, sources,
    c_args: meson.get_external_property(isa + '_args', isa_args[isa]), # see tests/kernels/simde.ini
    kwargs: kernels_args,
  )
endforeach
foreach isa, args : generic_args
  isa_libraries += static_library('kernels_generic_' + isa,
    'cpu/generic/bytes.c', 'cpu/generic/winograd.c',
    c_args: args + [f'-DISA=@isa@', '-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math'],
    kwargs: kernels_args,
  )
endforeach

kernels = static_library('kernels',
  'tensor.c',
  'check/builders.c',
  'check/cases.c',
  'check/check.c',
  'check/timing_cases.c',
  'check/trial.c',
  'reference/attention.c',
  'reference/conv.c',
  'reference/elementwise.c',
  'reference/linear.c',
  'reference/moments.c',
  'reference/pixels.c',
  'reference/run.c',
  'reference/spatial.c',
  'reference/snake.c',
  'cpu/attention.c',
  'cpu/attention_bytes.c',
  'cpu/conv.c',
  'cpu/conv_filter.c',
  'cpu/conv_winograd.c',
  'cpu/cpu.c',
  'cpu/elementwise.c',
  'cpu/isa.c',
  'cpu/linear.c',
  'cpu/linear_f32.c',
  'cpu/linear_int8.c',
  'cpu/linear_thin.c',
  'cpu/moments.c',
  'cpu/pack.c',
  'cpu/pool.c',
  'cpu/routines.c',
  'cpu/spatial.c',
  'cpu/snake.c',
  'cpu/portable/int8.c',
  'cpu/portable/matmul.c',
  'cpu/portable/rows.c',
  link_whole: isa_libraries,
  dependencies: kernels_deps,
  kwargs: kernels_args,
)
kernels_dep = declare_dependency(link_with: kernels, include_directories: kernels_include, dependencies: kernels_deps)

subdir('cuda')
