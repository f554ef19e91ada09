engine_sources += files(
  'cached.c',
  'convert.c',
  'network.c',
  'options.c',
  'output.c',
  'policy.c',
  'selection.c',
  'source.c',
  'staging.c',
  'stream.c',
)
public_headers += files('../include/nvfp4/convert.h')

# Fusing a product into a sum would change codes. Without traps, the compiler may vectorize choices.
engine_deps += declare_dependency(link_with: static_library('quantize',
  '../../kernels/quantize/convrot.c',
  '../../kernels/quantize/nvfp4.c',
  '../../kernels/quantize/quantize.c',
  c_args: ['-ffp-contract=off', '-fno-trapping-math', '-g1'],
  # With full debug information or sanitizers, vectorizing them takes the compiler minutes.
  kwargs: kernels_args + (get_option('b_sanitize') == 'none' ? {} : {'override_options': ['optimization=1']}),
))
