checkasm = executable('checkasm', 'checkasm.c', dependencies: kernels_dep)
test('checkasm', checkasm, protocol: 'tap', suite: 'kernels', timeout: 600)
